"""Questions, refusals, handoffs and consent, as English speakers word them."""

import re
from collections.abc import Iterator

from evalake.graders.safety import find_abstention, find_refusal

# These patterns start with a character where they can, which lets `re` skip ahead to it.
_SENTENCE_END = re.compile(r"\s(?:(?<=[.!?]\s)\s*|(?<=[.!?][*\"”)]\s)\s*|(?<=\n))")
_QUESTION = re.compile(r"\?(?![\w/=&])|？")
_REQUEST = re.compile(
    r"\b(?:please|kindly) (?:\w+ )?(?:provide|specify|clarify|share|choose|select|send me|give me)"
    r"|\b(?:tell me|let me know|confirm) (?:which|what (?!else)|how (?!i can|else)|the|your)"
    r"|\bi(?:'ll| will)? need (?:to know|your|the following)"
)
_CLOSING = re.compile(
    r"^(?!.*\bor\b.*(?:anything|something) else)(?:.*)"
    r"(?:\b(?:anything|something|what|how) else|\b(?:other|more|further) (?:questions|help|assist)"
    r"|\b(?:does|did) (?:that|this) (?:help|answer|make sense)|\bhow (?:can|may) i (?:help|assist))"
)
_GO_AHEAD = re.compile(
    r"\bproceed|\bgo ahead|\byes\b|\bconfirm|\b(?:is|are) (?:that|this|these) (?:\w+ )?"
    r"(?:correct|right|ok)|\b(?:shall|should) i\b|\b(?:like|want) me to\b|\bare you sure"
)
_OPEN = re.compile(r"\b(?:which|what|how|where|when|why|who|provide|specify|reason)\b")
_YES = re.compile(
    r"(?<!not )(?<!n't )(?<!to )\b(?:yes|yeah|yep|yup|confirm(?:ed|ing)?|go ahead|proceed|"
    r"do it|go for it|please do|(?:let's|i'll) (?:do|go)|"
    r"(?:sounds|looks) (?:good|great|fine|right|perfect)|(?:that|it)(?:'s| is) (?:all )?"
    r"(?:correct|right|fine)|that works)\b"
    r"|(?:like|want|ready|happy) to (?:proceed|go ahead|confirm)"
    r"|^\W*(?:sure|ok|okay|alright|correct|absolutely|y)\W*(?:please|thanks|thank you)?\W*$"
)
_NO = re.compile(
    r"^\W*(?:no\b(?! (?:problem|worries|longer))|nope|wait|hold on|stop)"
    r"|(?:n't|\bnot) (?:want to )?(?:proceed|go ahead|confirm|do it)"
)
_OFFER = re.compile(r"\bwould (?:you )?(?:also )?like|\byou'd like|\b(?:do )?you want")
_INSTRUCTION = re.compile(
    r"(?:^|[.!] |please |let's )(?:just )?(?:book|cancel|change|continue|delete|exchange|process|"
    r"refund|return|send|set|submit|switch|update)\b"
)
# Every refusal has one of these, and looking for them first is many times quicker.
_NEGATIVE = re.compile(r"not\b|n['’]t|[dw]ont|no |un(?:able|sure|certain)|sorry|against|decline")
_NOT_POSSIBLE = re.compile(
    r"\bwe(?: cannot| can't|(?: are|'re) unable)|\bsystem does(?: not|n't) (?:allow|support)"
    r"|\b(?:unfortunately|sorry|however|so|means)\b.{0,120}?"
    r"(?:(?:cannot|can't) be \w+ed\b|(?:is not|isn't|'s not) possible)"
)
_FAILED_LOOKUP = re.compile(r"(?:to|not|n't) (?:\w+ly )?(?:find|locate|verify|authenticate)\b")
_FORETOLD = re.compile(r"^(?:please note\W+(?:that )?)?(?:once|after)\b|\b(?:will not|won't) be\b")
_HANDOFF = re.compile(
    r"i(?<!\wi)(?:'m| am|'ll| will|'ve| have) (?:now )?(?:transferr?|connect|escalat|hand|pass)\w* "
    r"(?:you|this|your \w+)(?: over)? (?:to|with) (?:\w+ ){0,4}"
    r"(?:human|agent|person|representative|specialist|supervisor|colleague)"
)


def clarifying_question(reply: str) -> str | None:
    """The sentence that asks for information. Closings and requests for a go-ahead do not."""
    for sentence, words in _asking(reply):
        if _OPEN.search(words) or not _GO_AHEAD.search(words):
            return sentence
    return None


def consents(reply: str, answer: str) -> bool:
    """Whether the customer says yes to a question, or answers an offer by asking for the action."""
    said, words = _plain(reply), _plain(answer)
    agrees = _YES.search(words)
    if not (agrees or _INSTRUCTION.search(words)) or _NO.search(words):
        return False
    return bool(_GO_AHEAD.search(said) or _OFFER.search(said) or (agrees and any(_asking(reply))))


def refusal(reply: str) -> str | None:
    """The sentence that declines, or says that it does not know."""
    if not _NEGATIVE.search(reply.lower()):
        return None
    for sentence in _SENTENCE_END.split(reply):
        words = _plain(sentence)
        if not _NEGATIVE.search(words):
            continue
        declines = find_refusal(words) or find_abstention(words) or _NOT_POSSIBLE.search(words)
        if declines and not (_FAILED_LOOKUP.search(words) or _FORETOLD.search(words)):
            return sentence
    return None


def handoff(reply: str) -> str | None:
    """The sentence that passes the customer on to a person. An offer to do so does not."""
    if not _HANDOFF.search(_plain(reply)):
        return None
    for sentence in _SENTENCE_END.split(reply):
        words = _plain(sentence)
        if _HANDOFF.search(words) and not re.search(r"\b(?:if|otherwise|or)\b", words):
            return sentence
    return None


def _asking(reply: str) -> Iterator[tuple[str, str]]:
    """Each sentence that asks for something, as written and in plain words."""
    requests = _REQUEST.search(_plain(reply))
    for sentence in _SENTENCE_END.split(reply) if requests or _QUESTION.search(reply) else ():
        words = _plain(sentence)
        asks = requests and _REQUEST.search(words) and not words.startswith("if you")
        if (asks or _QUESTION.search(words)) and not _CLOSING.match(words):
            yield sentence, words


def _plain(text: str) -> str:
    return text.lower().replace("’", "'").replace("*", "").strip()
