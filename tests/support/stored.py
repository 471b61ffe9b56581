"""Finished runs with scripted grades, written through the store's own writer."""

import json
from datetime import UTC, datetime, timedelta

from evalake.api.common import open_store
from evalake.cli.main import invoke
from evalake.records import (
    Case,
    Grade,
    GradedTrial,
    Result,
    Run,
    Snapshot,
    Transcript,
    Trial,
    VariantSummary,
)
from evalake.runner.summary import summarise
from evalake.storage.writer import RunWriter


def grade(score, grader="similarity", source="heuristic", reason=None, grader_hash="1"):
    """Passes from 0.5."""
    status = "passed" if score >= 0.5 else "failed"
    return Grade(status, float(score), reason or f"scored {score}", source, grader, grader_hash)


def answer(*grades, output="An answer.", **transcript):
    """A trial. Each grade is a Grade or a score."""
    graded = [each if isinstance(each, Grade) else grade(each) for each in grades]
    return Transcript(output=output, **transcript), graded


TIMEOUT = answer(output=None, error="timed out after 60 s")


def store_run(workspace, variants, *, evaluation="support", cases=None, models=None, **manifest):
    """Store `{variant: {case id: trial or list of trials}}`, where a trial is a score or an answer.

    `cases` gives some cases other attributes, such as tags. Runs are named run-1, run-2 and so on.
    """
    store = open_store(workspace)
    number = len(store.runs()) + 1
    stored_cases = [
        Case(**{"id": id_, "fields": {"input": f"Question {id_}"}, **(cases or {}).get(id_, {})})
        for id_ in next(iter(variants.values()))
    ]
    run = Run(
        run_id=f"run-{number}",
        evaluation=evaluation,
        started_at=datetime(2026, 5, 1, tzinfo=UTC) + timedelta(hours=number),
        cases=len(stored_cases),
        variants=[VariantSummary(variant=name, variant_hash=name) for name in variants],
        **manifest,
    )
    snapshots = [
        Snapshot(variant=name, variant_hash=name, target="model", model=(models or {}).get(name))
        for name in variants
    ]
    with RunWriter(store, run) as writer:
        writer.write_inputs(stored_cases, snapshots)
        for start in range(0, len(stored_cases), 500):
            page = [
                (case, _trials(name, case.id, script[case.id]))
                for case in stored_cases[start : start + 500]
                for name, script in variants.items()
            ]
            graded = [each for _, trials in page for each in trials]
            writer.write_trials([each.trial for each in graded])
            writer.write_grades(graded)
            writer.write("results", [Result.of(trials, case.tags) for case, trials in page])
        run.variants = summarise(store, run)
        return writer.commit()


def run_json(capsys, *args):
    """The exit code of a command, and the document that it printed."""
    capsys.readouterr()
    code = invoke([*map(str, args), "--json"])
    return code, json.loads(capsys.readouterr().out)


def _trials(variant, case_id, script):
    attempts = script if isinstance(script, list) else [script]
    answers = [each if isinstance(each, tuple) else answer(each) for each in attempts]
    return [
        GradedTrial.of(Trial(variant, case_id, number, variant, case_id, transcript), grades)
        for number, (transcript, grades) in enumerate(answers)
    ]
