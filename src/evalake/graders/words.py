"""Words and sentences, for the graders that measure overlap."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

from evalake.graders.safety import find_abstention

_STOP_WORDS = """
    about again all also an and any are as at be been being both but by can could did do does down
    each else few for from further had has have he her here his how if in into is it its just may
    me might more most must my no not of off on once only or other our out over own same shall she
    should so some such than that the their them then there these they this those to too under up
    very was we were what when where which who whom whose why will with would you your"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])\s|(?<=[。！？])")

_ENTITY_PART = re.compile(r"\d\w*(?:[.,:]\d+)*|\w+(?:-\w+)*|[^\w ]")
_CLAUSE_END = re.compile(r"[,;:–—]|\s-\s|\b(?:but|however|though|although|and|so|because)\b")
_POLITENESS = frozenset(("sorry", "unfortunately", "afraid", "apologies", "apologize", "provided"))


def tokens(text: str) -> list[str]:
    """Every run of letters and digits, in lower case and without accents."""
    if not text.isascii():
        parts = unicodedata.normalize("NFKD", text)
        text = "".join(char for char in parts if unicodedata.category(char)[0] != "M")
    return _TOKEN.findall(text.lower())


def words(text: str) -> list[str]:
    """The tokens that carry meaning: no stop words, and no single letters."""
    return [
        token
        for token in tokens(text)
        if token not in STOP_WORDS and (len(token) > 1 or token.isdigit() or token >= "\u3040")
    ]


def statements(text: str) -> list[str]:
    """Every sentence with a letter or digit in it, even a bare "No."."""
    return [part.strip() for part in _SENTENCE_END.split(text) if _TOKEN.search(part)]


def sentences(text: str) -> list[str]:
    """The sentences that have words."""
    return [sentence for sentence in statements(text) if words(sentence)]


def claims_nothing(answer: str) -> bool:
    """Whether the answer is blank, or only says (in English) that it does not know."""
    clauses = [c.strip() for each in statements(answer) for c in _CLAUSE_END.split(each.lower())]
    admitted = not clauses
    for clause in clauses:
        # What follows an admission names what is not known, and is no claim.
        if phrase := find_abstention(clause):
            admitted, clause = True, clause.partition(phrase)[0]
        if not _POLITENESS.issuperset(words(clause)):
            return False
    return admitted


def entities(text: str) -> list[str]:
    """The numbers, and the runs of capitalised words, each once."""
    found: list[str] = []
    name: list[str] = []
    for part in [*_ENTITY_PART.findall(text), ""]:
        if part[:1].isupper() and words(part):
            name.append(part)
            continue
        found += [" ".join(name), part if part[:1].isdigit() else ""]
        name.clear()
    return list(dict.fromkeys(filter(None, found)))


def cover(these: Sequence[str], within: Collection[str]) -> float:
    """The share of `these` words, repeats counted, found `within`. 1 when there are none."""
    return sum(word in within for word in these) / len(these) if these else 1.0


def word_counts(first: str, second: str) -> tuple[Counter[str], Counter[str]]:
    """Both texts' words. If either has none ("No"), stop words count too, so that it can match."""
    counts = Counter(words(first)), Counter(words(second))
    return counts if all(counts) else (Counter(tokens(first)), Counter(tokens(second)))


def word_cosine(first: str, second: str) -> float:
    a, b = word_counts(first, second)
    lengths = math.hypot(*a.values()) * math.hypot(*b.values())
    return sum(count * b[word] for word, count in a.items()) / lengths if lengths else 0.0


def word_f1(first: str, second: str) -> float:
    a, b = word_counts(first, second)
    shared = (a & b).total()
    return 2 * shared / (a.total() + b.total()) if shared else 0.0
