"""Listing the graders and the checks."""

from evalake.graders.reference import (
    CheckInfo,
    GraderInfo,
    as_markdown,
    describe_checks,
    describe_grader,
)
from evalake.graders.registry import find_grader, grader_classes


def list_graders() -> list[GraderInfo]:
    """Every built-in grader, with its rule and options."""
    return [describe_grader(cls) for cls in grader_classes()]


def get_grader(name: str) -> GraderInfo:
    """One grader, by its type in any spelling."""
    return describe_grader(find_grader(name)[0])


def list_checks() -> list[CheckInfo]:
    """Every form of the one-line check language."""
    return describe_checks()


def graders_markdown() -> str:
    """The reference page."""
    return as_markdown(list_graders())
