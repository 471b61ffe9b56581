"""Grading one reply, for tests."""

from pathlib import Path

from evalake.graders.grading import Grading
from evalake.parsing.messages import transcript_of
from evalake.parsing.tool_calls import read_tool_calls
from evalake.records import Case, Transcript


def grades(specs, transcript, fields=None, *, base_dir=Path(), **settings):
    """The grades of a reply, or of a whole transcript, after the checks that a run makes."""
    if not isinstance(transcript, Transcript):
        transcript = Transcript(output=transcript)
    case = Case(id="c1", fields=fields or {}, place="cases.csv, line 2")
    grading = Grading(specs, base_dir=base_dir, **settings)
    grading.check([case])
    return grading.grade(case, transcript)


def grade(spec, transcript, fields=None, **settings):
    (only,) = grades([spec], transcript, fields, **settings)
    return only


def called(*calls, reply="Done.", cut=False):
    """A transcript with these tool calls: names, or calls in any shape."""
    return Transcript(output=reply, tool_calls=read_tool_calls(list(calls)), tool_calls_cut=cut)


def conversation(*replies):
    messages = []
    for reply in replies:
        messages += [{"role": "user", "content": "And?"}, {"role": "assistant", "content": reply}]
    return transcript_of(messages)
