"""Stores that earlier versions wrote, each beside the rows that its views gave then.

When one of these fails, change the code and not the store.
"""

import json
import shutil

import pytest

from evalake.storage.manifests import FORMAT
from evalake.storage.sql import entry_tables
from evalake.storage.store import Store
from evalake.storage.writer import RunWriter
from tests.faults.make_store import STORES
from tests.faults.shop import write_shop


@pytest.fixture(params=range(1, FORMAT + 1))
def kept(request, project):
    path = STORES / f"format-{request.param}"
    shutil.copytree(path, project.root / ".evalake")
    return path


def test_every_view_gives_the_rows_that_it_gave(project, kept):
    store = Store(project.root / ".evalake")

    for view, rows in json.loads(kept.with_suffix(".json").read_text()).items():
        # Columns may have been added since.
        columns = ", ".join(f'"{name}"' for name in rows[0]) if rows else "*"
        found = store.sql(f"select {columns} from {view} order by all")
        assert json.loads(found.write_json()) == rows, view


def test_every_record_is_read(project, kept):
    store = Store(project.root / ".evalake")
    stopped, *finished = store.runs()

    assert stopped.status == "interrupted"
    assert {run.kind for run in finished} == {"run", "regrade", "test", "confirmation", "diagnosis"}
    for run in finished:
        trials = [each for page in store.graded(run) for each in page]
        assert store.cases(run) and store.snapshots(run) and trials
        assert all(each.grades and each.trial.transcript.tool_calls for each in trials)
    entries = {name for name, kind in entry_tables().items() if store.entries(kind)}
    assert entries == {"baselines", "change_tests", "diagnoses", "reviews"}


def test_the_commands_show_it(project, kept):
    [regression] = project("report", "last", "--json").json["regressions"]

    assert (regression["case_id"], regression["diagnosis"]["cause"]) == ("c0", "prompt_issue")
    assert "Refunds have ended." in project("promotions").out
    assert "No refund." in project("review", "last").out
    assert "get_order" in project("show", "production", "c0").out
    assert project("compare", "last:new", "--baseline", "last:old").code == 1
    for command in ["history", "matrix last --export m.html", "export-baseline production b.gz"]:
        assert project(*command.split()).code == 0


def test_its_answers_are_graded_again_and_its_journal_is_read(project, kept, shop_service):
    write_shop(project.root, shop_service.url, cases=2, criteria="Polite, and brief.")

    regraded = project("regrade", "production", "--json").json

    assert [each["failed"] for each in regraded["variants"]] == [1]
    [journal] = project.root.glob(".evalake/runs/*/trials.jsonl")
    store = Store(project.root / ".evalake")
    assert len(list(RunWriter(store, store.run(journal.parent.name)).trials)) == 2
