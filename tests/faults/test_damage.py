import errno
import os
import random
import shutil

import polars as pl
import pytest

from evalake.api.jobs import list_jobs
from evalake.errors import StoreError
from evalake.storage.store import Store
from tests.faults.shop import answer, write_shop
from tests.support.service import Service, error_reply

READERS = [
    "runs", "history shop", "baselines", "promotions", "tests", "report last", "show last",
    "show last:new c0", "compare last:new --baseline production", "matrix last --export m.html",
    "behaviour last:new --baseline last:old", "export last out.json", "calibrate last",
    "review last", "export-baseline production b.gz", "prune --older-than 0 --keep 1",
]  # fmt: skip
WRITERS = ["regrade last", "run shop --resume", "diagnose last:new", "test shop --candidate new"]


def truncated(content):
    return content[: len(content) // 2]


def garbled(content):
    middle = len(content) // 3
    return content[:middle] + random.Random(1).randbytes(40) + content[middle + 40 :]


def spoil(path, how):
    path.write_bytes(how(path.read_bytes()))
    return path


def runs_of(shop):
    """The newest run, and the oldest."""
    store = Store(shop.root / ".evalake")
    newest, *_, oldest = (store.folder(run.run_id) for run in store.runs())
    return newest, oldest


def assert_works_or_names(shop, path, commands):
    refused = []
    for command in commands:
        output = shop(*command.split())
        if "Error:" in output.err:
            assert (output.code, str(path) in output.err) == (3, True), (command, output.err)
            refused.append(command)
    return refused


@pytest.mark.parametrize("table", ["results", "trials", "grades", "cases", "variants", "calls"])
def test_a_garbled_table_is_named_and_other_runs_stay_readable(shop, table):
    newest, oldest = runs_of(shop)
    path = spoil(newest / f"{table}-000.parquet", garbled)

    refused = assert_works_or_names(shop, path, READERS + WRITERS)

    assert refused or table == "calls"
    assert shop("show", oldest.name, "c0").code == 0
    assert shop.sql(f"from {table} where run_id = '{oldest.name}'")


@pytest.mark.parametrize("how", [truncated, garbled, lambda content: b""])
def test_sql_names_the_damaged_file(shop, how):
    path = spoil(runs_of(shop)[0] / "trials-000.parquet", how)

    output = shop("sql", "from trials")

    assert (output.code, str(path) in output.err) == (3, True)


def test_sql_verifies_a_file_that_the_query_names_itself(shop):
    newest, oldest = runs_of(shop)
    path = spoil(newest / "trials-000.parquet", garbled)

    assert shop.sql(f"from '{oldest}/trials-*.parquet'")
    assert str(path) in shop("sql", f"select count(*) from '{newest}/trials-*.parquet'").err


def test_sql_reads_around_a_damaged_run_that_was_graded_again(shop):
    newest, oldest = runs_of(shop)
    shop("regrade", newest.name)
    regrade = runs_of(shop)[0]
    path = spoil(newest / "trials-000.parquet", garbled)

    assert shop.sql(f"from trials where run_id = '{oldest.name}'")
    assert str(path) in shop("sql", f"from trials where run_id = '{regrade.name}'").err


def test_sql_gives_no_answer_from_a_file_with_a_flipped_bit(shop):
    store, chance = Store(shop.root / ".evalake"), random.Random(1)
    path = runs_of(shop)[0] / "results-000.parquet"
    whole = path.read_bytes()
    for _ in range(20):
        content = bytearray(whole)
        content[chance.randrange(len(whole) // 2)] ^= 1 << chance.randrange(8)
        path.write_bytes(content)

        with pytest.raises(StoreError, match=path.parent.name):
            store.sql("select avg(score) from results")


def test_no_flipped_bit_is_read_as_other_data(shop):
    store, chance = Store(shop.root / ".evalake"), random.Random(1)
    run = store.resolve("last").run
    [path] = store.files("results", run)
    whole, rows = path.read_bytes(), store.scan("results", run).collect()
    for number in range(200):
        content = bytearray(whole)
        content[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        run.run_id = f"flip-{number}"
        [path] = store.files("results", run)
        path.parent.mkdir()
        path.write_bytes(content)
        try:
            assert store.scan("results", run).collect().drop("run_id").equals(rows.drop("run_id"))
        except StoreError as error:
            assert str(path) in str(error)


def test_a_file_that_another_program_rewrote_is_read(shop):
    path = runs_of(shop)[0] / "results-000.parquet"
    pl.read_parquet(path.read_bytes()).write_parquet(path)

    assert shop("show", "last").code == 0


@pytest.mark.parametrize("table", ["baselines", "change_tests", "diagnoses", "reviews"])
def test_a_damaged_entry_is_named_and_never_passed_over(shop, table):
    path = spoil(max((shop.root / ".evalake" / table).glob("*.parquet")), garbled)

    refused = assert_works_or_names(shop, path, READERS + WRITERS)

    assert refused
    assert not {"runs", "show last"} & set(refused)


@pytest.mark.parametrize("how", [truncated, garbled, None])
def test_last_never_means_an_older_run_because_a_manifest_is_damaged(shop, how, caplog):
    newest, oldest = runs_of(shop)
    path = newest / "manifest.json"
    spoil(path, how) if how else path.unlink()

    refused = assert_works_or_names(shop, path, [*READERS, "show shop", "run shop --resume"])

    assert {"show last", "show shop", "run shop --resume", READERS[-1]} <= set(refused)
    assert not {"runs", "history shop", "tests", "report last"} & set(refused)
    assert str(path) in caplog.text
    assert shop("show", oldest.name).code == 0
    assert shop.sql("from results")

    shutil.rmtree(newest)
    assert shop("show", "last").code == 0


def test_an_old_damaged_manifest_leaves_last_alone(shop):
    newest, oldest = runs_of(shop)
    path = spoil(oldest / "manifest.json", truncated)

    assert shop("show", "last", "--json").json["run_id"] == newest.name
    assert assert_works_or_names(shop, path, ["compare last:new --baseline production"])


def test_a_damaged_job_is_named_and_left_out(project, caplog):
    path = project.write(".evalake/jobs/job-20260101-000000-aaaaaa.json", '{"job_id": ')

    assert list_jobs(workspace=project.root) == []
    assert str(path) in caplog.text


def test_a_damaged_format_file_is_named(shop):
    (shop.root / ".evalake/format").write_bytes(b"\xff\x00")

    assert assert_works_or_names(shop, shop.root / ".evalake/format", ["runs"])


@pytest.mark.parametrize("journal", ["trials", "verdicts", "calls"])
def test_garbage_in_a_journal_loses_only_its_line(project, journal):
    def until_the_third_verdict(request):
        out_of_credit = len(service.requests) == 11
        return error_reply(429, type="insufficient_quota") if out_of_credit else answer(request)

    with Service(until_the_third_verdict) as service:
        write_shop(project.root, service.url, cases=4, concurrency=1)
        project("run", "shop", "--variant", "old")
        [path] = project.root.glob(f".evalake/runs/*/{journal}.jsonl")
        first, *rest = path.read_bytes().splitlines(keepends=True)
        deep = b'{"a":' * 100_000 + b"\n"
        path.write_bytes(b"".join([b"\0\xff" + first, deep, *rest, first[:20]]))

        output = project("run", "shop", "--resume", "--json")

    assert (output.code, output.json["variants"][0]["passed"]) == (0, 4)
    assert len(service.requests) == 13 + {"trials": 2, "verdicts": 1, "calls": 0}[journal]


@pytest.mark.parametrize(
    ("closed", "command", "code"), [(".evalake", "runs", 3), ("cases.jsonl", "run shop", 2)]
)
def test_what_may_not_be_read_is_not_taken_for_missing(shop, monkeypatch, closed, command, code):
    real_stat = os.stat

    def stat(path, **options):  # root, which may run the tests, is never refused
        if closed in str(path).removesuffix("/.evalake"):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real_stat(path, **options)

    monkeypatch.setattr(os, "stat", stat)
    output = shop(*command.split())

    assert (output.code, "Permission denied" in output.err) == (code, True)


@pytest.mark.parametrize("how", [truncated, garbled])
def test_a_mistake_in_sql_is_not_blamed_on_a_file_that_it_did_not_read(shop, how):
    newest, oldest = runs_of(shop)
    path = spoil(newest / "trials-000.parquet", how)

    output = shop("sql", f"select case_id::int from trials where run_id = '{oldest.name}'")

    assert (output.code, "Could not convert" in output.err) == (2, True)
    output = shop("sql", "from trials")
    assert (output.code, str(path) in output.err) == (3, True)


def test_sql_names_a_missing_file(shop):
    path = runs_of(shop)[0] / "trials-000.parquet"
    path.unlink()

    output = shop("sql", "from trials")

    assert (output.code, f"{path} is missing" in output.err) == (3, True)
