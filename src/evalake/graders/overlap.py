"""Whether a reply uses what a tool returned."""

from typing import Any, ClassVar

from evalake.graders.base import Grader
from evalake.graders.text import comparable
from evalake.graders.tools import NOT_RECORDED
from evalake.parsing.json import decode_json
from evalake.parsing.settings import Share
from evalake.parsing.text import as_text
from evalake.records import Case, Grade, Transcript

_PUNCTUATION = ".,:;!?()[]{}\"'"
_FILLERS = frozenset(("and", "are", "for", "from", "the", "with"))


class ToolOutputReferenced(Grader, frozen=True, kw_only=True):
    """Pass when the reply repeats at least `threshold` of the terms of one tool output.

    Terms are distinct words of three letters or more, in any case, without fillers such as
    "the". The keys of a JSON output are terms too. The score is the best share. With no reply,
    or no tool output, it fails.
    """

    type: ClassVar[str] = "tool-output-referenced"

    threshold: Share = 0.35

    def grade(self, case: Case, transcript: Transcript) -> Grade:
        if transcript.output is None:
            return Grade.of(False, "there is no reply")
        outputs: list[Any] = [m.content for m in transcript.messages if m.role == "tool"]
        if not outputs:
            if transcript.tool_calls is None:
                return Grade.errored(NOT_RECORDED)
            outputs = [call.error or call.result for call in transcript.tool_calls]
        given = [terms for each in outputs if each is not None and (terms := _terms(_spaced(each)))]
        if not given:
            return Grade.of(False, "no tool gave an output to refer to")
        said = _terms(transcript.output)
        best = max([len(terms & said) / len(terms) for terms in given])
        reason = f"the reply has {best:.1%} of an output's terms, {self.threshold:.0%} wanted"
        return Grade.of(best >= self.threshold, reason, best)


def _spaced(output: Any) -> str:
    """Compact JSON would be one long term, and its escapes would match no reply."""
    if isinstance(output, str) and not output.lstrip().startswith(("{", "[", '"')):
        return output
    return as_text(decode_json(output))


def _terms(text: str) -> set[str]:
    words = comparable(text, True).split()
    return {term for word in words if len(term := word.strip(_PUNCTUATION)) > 2} - _FILLERS
