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
