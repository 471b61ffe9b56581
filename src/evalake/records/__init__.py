"""The values that every layer passes around. They hold data and no I/O."""

from evalake.records.cases import CONVERSATION_FIELDS, Case
from evalake.records.entries import Baseline, Entry
from evalake.records.grades import (
    PASSING,
    Grade,
    GradedTrial,
    Label,
    Result,
    Source,
    Status,
    majority_label,
    trial_label,
    trial_score,
)
from evalake.records.hashing import content_hash
from evalake.records.runs import (
    LINKED_KINDS,
    GraderSummary,
    Run,
    RunKind,
    Snapshot,
    VariantSummary,
    new_id,
    now,
)
from evalake.records.transcripts import (
    Call,
    CallRole,
    Context,
    Message,
    ToolCall,
    Transcript,
    Trial,
    Turn,
    total,
)

__all__ = [
    "CONVERSATION_FIELDS",
    "LINKED_KINDS",
    "PASSING",
    "Baseline",
    "Call",
    "CallRole",
    "Case",
    "Context",
    "Entry",
    "Grade",
    "GradedTrial",
    "GraderSummary",
    "Label",
    "Message",
    "Result",
    "Run",
    "RunKind",
    "Snapshot",
    "Source",
    "Status",
    "ToolCall",
    "Transcript",
    "Trial",
    "Turn",
    "VariantSummary",
    "content_hash",
    "majority_label",
    "new_id",
    "now",
    "total",
    "trial_label",
    "trial_score",
]
