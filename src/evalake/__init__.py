"""Find out whether a change to an LLM product broke anything, which cases, and why.

Names are imported on first use, so `import evalake` is instant and the recorder needs none of
evalake's dependencies.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalake.api.baselines import (
        export_baseline as export_baseline,
        import_baseline as import_baseline,
        save_baseline as save_baseline,
    )
    from evalake.api.behaviour import behaviour as behaviour
    from evalake.api.calibration import calibrate as calibrate
    from evalake.api.change_tests import (
        change_test as change_test,
        change_test_report as change_test_report,
        export_change_test as export_change_test,
        gate_run as gate_run,
        get_change_test as get_change_test,
        list_change_tests as list_change_tests,
    )
    from evalake.api.comparisons import compare as compare, matrix as matrix
    from evalake.api.datasets import add_case as add_case, read_dataset as read_dataset
    from evalake.api.diagnoses import (
        diagnose as diagnose,
        get_diagnoses as get_diagnoses,
        get_diagnosis as get_diagnosis,
        list_diagnoses as list_diagnoses,
    )
    from evalake.api.diffs import variant_diff as variant_diff
    from evalake.api.drafts import draft_cases as draft_cases
    from evalake.api.exports import export_matrix as export_matrix, export_run as export_run
    from evalake.api.fixes import apply_fix as apply_fix
    from evalake.api.graders import list_graders as list_graders
    from evalake.api.history import (
        list_baselines as list_baselines,
        list_evaluations as list_evaluations,
        list_runs as list_runs,
        score_trend as score_trend,
        sql as sql,
    )
    from evalake.api.nights import accept_night as accept_night, list_nights as list_nights
    from evalake.api.probe import try_evaluation as try_evaluation
    from evalake.api.promotions import list_promotions as list_promotions, promote as promote
    from evalake.api.prune import prune as prune
    from evalake.api.results import (
        RunResult as RunResult,
        get_result as get_result,
        get_run as get_run,
    )
    from evalake.api.reviews import (
        list_reviews as list_reviews,
        review as review,
        to_review as to_review,
    )
    from evalake.api.runs import dry_run as dry_run, load as load, regrade as regrade, run as run
    from evalake.api.suggestions import (
        add_suggested_cases as add_suggested_cases,
        suggest_cases as suggest_cases,
    )
    from evalake.api.traces import (
        import_langfuse as import_langfuse,
        import_traces as import_traces,
    )
    from evalake.errors import (
        EvalakeError as EvalakeError,
        InputError as InputError,
        NotFoundError as NotFoundError,
        StoreError as StoreError,
    )
    from evalake.evaluations.workspace import Workspace as Workspace
    from evalake.graders.checks import (
        assert_checks as assert_checks,
        check as check,
        run_checks as run_checks,
    )
    from evalake.northstar import (
        BadToolFailureRecovery as BadToolFailureRecovery,
        CaseResult as CaseResult,
        CaseStatus as CaseStatus,
        Contains as Contains,
        CostUnder as CostUnder,
        Dataset as Dataset,
        EvalCase as EvalCase,
        EvalExpected as EvalExpected,
        EvalMetrics as EvalMetrics,
        EvalResult as EvalResult,
        EvalRun as EvalRun,
        EvalSuite as EvalSuite,
        EvalToolCall as EvalToolCall,
        EvalToolInteraction as EvalToolInteraction,
        EvalToolOutput as EvalToolOutput,
        EvalTrace as EvalTrace,
        EvalTraceEvent as EvalTraceEvent,
        EvalTraceSpan as EvalTraceSpan,
        ExpectedToolArguments as ExpectedToolArguments,
        FailureOrigin as FailureOrigin,
        FaithfulnessJudge as FaithfulnessJudge,
        ForbiddenTools as ForbiddenTools,
        Grader as Grader,
        GradeResult as GradeResult,
        GradeStatus as GradeStatus,
        GroundTruthMatch as GroundTruthMatch,
        HallucinatedToolResultJudge as HallucinatedToolResultJudge,
        InvalidStateTransition as InvalidStateTransition,
        JudgeScoringConfig as JudgeScoringConfig,
        LatencyUnder as LatencyUnder,
        MaxToolCalls as MaxToolCalls,
        NotContains as NotContains,
        PlanningActionMismatchJudge as PlanningActionMismatchJudge,
        PythonCodeGrader as PythonCodeGrader,
        RegexGrader as RegexGrader,
        RequiredTools as RequiredTools,
        RetrievalPrecisionRecall as RetrievalPrecisionRecall,
        RubricJudge as RubricJudge,
        StaleContextUsage as StaleContextUsage,
        StateTransition as StateTransition,
        StepCostAttribution as StepCostAttribution,
        ToolArgumentsMatch as ToolArgumentsMatch,
        ToolOutputReferenced as ToolOutputReferenced,
        ToolSequence as ToolSequence,
        TraceExpected as TraceExpected,
        TypeScriptCodeGrader as TypeScriptCodeGrader,
        UnnecessaryToolLoop as UnnecessaryToolLoop,
        default_graders as default_graders,
        grader_plan as grader_plan,
        normalize_messages as normalize_messages,
        normalize_trace_payload as normalize_trace_payload,
        trace_graders as trace_graders,
    )
    from evalake.recorder import (
        capture as capture,
        instrument as instrument,
        record_contexts as record_contexts,
        record_tool_call as record_tool_call,
        record_turn as record_turn,
        set_context as set_context,
        tool as tool,
    )
    from evalake.records import (
        Case as Case,
        Grade as Grade,
        ToolCall as ToolCall,
        Transcript as Transcript,
    )


@cache
def _modules() -> dict[str, str]:
    """Each public name's module, read from the imports above so that they are listed once."""
    import ast
    from pathlib import Path

    nodes = ast.walk(ast.parse(Path(__file__).read_bytes()))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    ours = [node for node in imports if str(node.module).startswith("evalake.")]
    return {name.name: str(node.module) for node in ours for name in node.names}


def __dir__() -> list[str]:
    return sorted(_modules())


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name.startswith("_") or name not in _modules():
        raise AttributeError(f"module 'evalake' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_modules()[name]), name)
    return globals()[name]
