"""The sample's history: real runs of its bot, made now, as a team would have made them."""

import dataclasses

import msgspec

from evalake.api.baselines import save_baseline
from evalake.api.change_tests import change_test, prepare_test
from evalake.api.nights import advance_nightly, gate_night, plan_night
from evalake.api.promotions import list_promotions, promote
from evalake.api.reviews import review
from evalake.api.runs import load, prepare, run
from evalake.api.terms import Terms
from evalake.demo.workspaces import SAMPLE_FILE
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.workspace import Workspace
from evalake.records.change_tests import PRODUCTION, ChangeTest
from evalake.runner.config import RunConfig
from evalake.targets.variant import build_variant

# Earlier drafts of v1's prompt, oldest first, by the lines that each still lacked.
_DRAFTS = (("Items can", "Shipping", "Only pending"), ("Items can", "Shipping"), ("Shipping",))


def run_demo(workspace: Workspace) -> ChangeTest:
    """Test v2 against production. The first time, v1 is shipped and has a night before that."""
    file = workspace.root / SAMPLE_FILE
    evaluation = load(file, workspace=workspace)
    if not list_promotions(evaluation.name, workspace=workspace):
        _ship_v1(evaluation)
        _pass_a_night(evaluation)
    # Several trials, so that the case on which the bot wavers shows as flaky.
    run(file, variants=["v1", "v2"], trials=3, workspace=workspace)
    test = change_test(file, candidate="v2", workspace=workspace)
    for regression in test.regressions[:1]:
        review(
            f"{test.run_id}:v2",
            regression.case_id,
            rating="bad",
            note="A sample review, left by the demo.",
            by="agent",
            workspace=workspace,
        )
    return test


def _ship_v1(evaluation: Evaluation) -> None:
    workspace = evaluation.workspace
    for lacking in _DRAFTS:
        latest = prepare(_draft(evaluation, lacking), RunConfig()).start()
    save_baseline(PRODUCTION, latest.run_id, workspace=workspace)
    test = prepare_test(evaluation, candidate="v1").start()
    if test.verdict == "ready":
        promote(test.test_id, workspace=workspace)


def _pass_a_night(evaluation: Evaluation) -> None:
    """What `evalake pipeline run --night` does, without waiting for Dagster to load."""
    prepared = dataclasses.replace(prepare(evaluation, RunConfig()), plan=plan_night(evaluation))
    made = prepared.start().run
    night = gate_night(evaluation, made.run_id, made, Terms())
    if night.verdict == "ready":
        advance_nightly(evaluation, night, Terms())


def _draft(evaluation: Evaluation, lacking: tuple[str, ...]) -> Evaluation:
    v1 = evaluation.variant("v1")
    lines = v1.settings["system"].splitlines(keepends=True)
    system = "".join(line for line in lines if not line.startswith(lacking))
    spec = msgspec.structs.replace(v1.spec, system=system, system_file=None)
    variant = build_variant("v1", spec, evaluation.context)
    return dataclasses.replace(evaluation, variants={"v1": variant})
