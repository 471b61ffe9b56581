"""Grading recorded conversations from Python, under NorthStar's names."""

from evalake.graders.judges.scoring import JudgeScoringConfig
from evalake.graders.trace_reader import (
    Event as EvalTraceEvent,
    Span as EvalTraceSpan,
    Trace as EvalTrace,
)
from evalake.graders.views import (
    EvalCase,
    EvalMetrics,
    EvalRun,
    EvalToolCall,
    EvalToolInteraction,
    EvalToolOutput,
)
from evalake.northstar.base import Grader
from evalake.northstar.cases import Dataset
from evalake.northstar.code import PythonCodeGrader, TypeScriptCodeGrader
from evalake.northstar.graders import (
    BadToolFailureRecovery,
    Contains,
    CostUnder,
    FailureOrigin,
    ForbiddenTools,
    GroundTruthMatch,
    InvalidStateTransition,
    LatencyUnder,
    MaxToolCalls,
    NotContains,
    RegexGrader,
    RequiredTools,
    RetrievalPrecisionRecall,
    StaleContextUsage,
    StepCostAttribution,
    ToolArgumentsMatch,
    ToolOutputReferenced,
    ToolSequence,
    UnnecessaryToolLoop,
)
from evalake.northstar.judges import (
    FaithfulnessJudge,
    HallucinatedToolResultJudge,
    PlanningActionMismatchJudge,
    RubricJudge,
)
from evalake.northstar.results import CaseResult, CaseStatus, EvalResult, GradeResult, GradeStatus
from evalake.northstar.runs import normalize_messages, normalize_trace_payload
from evalake.northstar.suite import EvalSuite, default_graders, grader_plan, trace_graders
from evalake.parsing.expected import (
    Expected as EvalExpected,
    ExpectedArguments as ExpectedToolArguments,
    StateTransition,
    TraceExpected,
)

__all__ = [
    "BadToolFailureRecovery",
    "CaseResult",
    "CaseStatus",
    "Contains",
    "CostUnder",
    "Dataset",
    "EvalCase",
    "EvalExpected",
    "EvalMetrics",
    "EvalResult",
    "EvalRun",
    "EvalSuite",
    "EvalToolCall",
    "EvalToolInteraction",
    "EvalToolOutput",
    "EvalTrace",
    "EvalTraceEvent",
    "EvalTraceSpan",
    "ExpectedToolArguments",
    "FailureOrigin",
    "FaithfulnessJudge",
    "ForbiddenTools",
    "GradeResult",
    "GradeStatus",
    "Grader",
    "GroundTruthMatch",
    "HallucinatedToolResultJudge",
    "InvalidStateTransition",
    "JudgeScoringConfig",
    "LatencyUnder",
    "MaxToolCalls",
    "NotContains",
    "PlanningActionMismatchJudge",
    "PythonCodeGrader",
    "RegexGrader",
    "RequiredTools",
    "RetrievalPrecisionRecall",
    "RubricJudge",
    "StaleContextUsage",
    "StateTransition",
    "StepCostAttribution",
    "ToolArgumentsMatch",
    "ToolOutputReferenced",
    "ToolSequence",
    "TraceExpected",
    "TypeScriptCodeGrader",
    "UnnecessaryToolLoop",
    "default_graders",
    "grader_plan",
    "normalize_messages",
    "normalize_trace_payload",
    "trace_graders",
]
