from datetime import datetime

from rich.console import Console

from evalake.cli import output


def test_a_table_too_wide_for_the_terminal_is_stacked_and_breaks_no_id(monkeypatch, capsys):
    monkeypatch.setattr(output, "console", lambda: Console(width=46))
    run = "run-20270104-210714-b2c522"

    output.table(["run", "evaluation", "status"], [(run, "support", "finished")])

    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines == [
        ["run", "evaluation"],
        [run, "support"],
        [],
        ["run", "status"],
        [run, "finished"],
    ]


def test_times_are_in_utc_as_in_ids_and_reports():
    assert output.when(datetime.fromisoformat("2027-01-05T06:07+09:00")) == "2027-01-04 21:07 UTC"
