"""Two stored columns, compared by what they did rather than by what they scored."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from math import inf
from statistics import fmean

from evalake.comparison.behaviour.actions import ACTIONS, SANDBOX, count_actions, unsafe_writes
from evalake.comparison.behaviour.counts import MEASURES, Counts, Expects, count_behaviour
from evalake.parsing.shelf import Shelf
from evalake.parsing.tool_kinds import tool_kind
from evalake.records import Case, Run
from evalake.records.behaviour import Behaviour, Line, MovedCase
from evalake.stats import sign_flip
from evalake.storage.store import Store

FALSE_FLAGS = 0.05
"""The chance that noise alone makes any line of a comparison significant."""
NOTICEABLE = 0.10
"""With enough cases any change is significant, so it must also be this share of the figure."""
NEW_FROM = {"false_claims": 0, "new_writes": 0.1, "unconfirmed_writes": 0.1}
"""A risky action that the baseline never took needs no test once this share of cases takes it."""
MOVED_CASES = 5
_PLACES = {measure: place for place, measure in enumerate((*MEASURES, *ACTIONS))}

_Row = tuple[int | None, ...]
"""One trial's figures, in the order of `_PLACES`."""


class _Side:
    """What each trial of a column did. Those that errored are left out."""

    def __init__(self, counted: Iterable[tuple[str, Counts]]) -> None:
        self.trials: dict[str, tuple[_Row, ...]] = {}
        # Every count has an example, and only a few are ever shown.
        self._examples = Shelf(self._noted(counted), "examples")

    def recorded(self, measure: str, case_id: str) -> list[int]:
        place = _PLACES[measure]
        return [value for row in self.trials[case_id] if (value := row[place]) is not None]

    def example(self, measure: str, case_id: str) -> str:
        """From the trial that did it most."""
        trials = self._examples.read_all(case_id)
        return max(counts[measure] for counts in trials if measure in counts).example

    def _noted(self, counted: Iterable[tuple[str, Counts]]) -> Iterator[tuple[str, Counts]]:
        for case_id, counts in counted:
            row = tuple(counts[each].value if each in counts else None for each in _PLACES)
            self.trials[case_id] = (*self.trials.get(case_id, ()), row)
            yield case_id, counts


@dataclass
class _Tools:
    called: set[str] = field(default_factory=set)
    unsafe_writes: Counter[str] = field(default_factory=Counter)


def compare_behaviour(
    store: Store,
    baseline: tuple[Run, str],
    candidate: tuple[Run, str],
    cases: Iterable[Case],
    tool_kinds: Mapping[str, str],
) -> Behaviour:
    """Each side is a run and one of its variants. Both must have been asked `cases` alike."""
    expects, titles = {}, {}
    for case in cases:
        expects[case.id], titles[case.id] = Expects.of(case, tool_kinds), case.title
    old, new = _Tools(), _Tools()
    before = _Side(_count(store, *baseline, expects, tool_kinds, old, None))
    after = _Side(_count(store, *candidate, expects, tool_kinds, new, old.called))
    both = {id_: titles[id_] for id_ in titles if id_ in before.trials and id_ in after.trials}
    lines = {measure: _line(measure, before, after, both) for measure in _PLACES}
    if not lines["new_writes"].cases:
        lines["new_writes"].after = None  # new against what?
    _flag(list(lines.values()))
    tools = sorted(old.called | new.called)
    return Behaviour(
        cases=len(both),
        lines=[lines[measure] for measure in MEASURES],
        actions=[lines[measure] for measure in ACTIONS],
        tool_kinds={name: tool_kind(name, tool_kinds) for name in tools},
        warnings=_sandbox_warnings(old.unsafe_writes + new.unsafe_writes),
    )


def _count(
    store: Store,
    run: Run,
    variant: str,
    expects: Mapping[str, Expects],
    tool_kinds: Mapping[str, str],
    tools: _Tools,
    usual: set[str] | None,
) -> Iterator[tuple[str, Counts]]:
    """Fills `tools` on the way. `usual` are those that the baseline called; None for itself."""
    snapshot = next(each for each in store.snapshots(run) if each.variant == variant)
    for page in store.trial_rows(run, variant):
        for trial in page:
            transcript = trial.restore().transcript
            tools.called.update(call.name for call in transcript.tool_calls or ())
            if usual is not None or trial.reused_from is None:
                unsafe = unsafe_writes(snapshot, transcript, tool_kinds)
                tools.unsafe_writes.update(call.name for call in unsafe)
            if transcript.error is None and trial.case_id in expects:
                counts = count_behaviour(transcript, snapshot, expects[trial.case_id], tool_kinds)
                yield trial.case_id, counts | count_actions(transcript, tool_kinds, usual)


def _line(measure: str, before: _Side, after: _Side, titles: Mapping[str, str | None]) -> Line:
    rows = [(id_, before.recorded(measure, id_), after.recorded(measure, id_)) for id_ in titles]
    paired = [row for row in rows if row[1] and row[2]]
    olds = [_mean(old) for _, old, _ in paired or rows if old]
    news = [_mean(new) for _, _, new in paired or rows if new]
    line = Line(
        measure=measure,
        before=fmean(olds) if olds else None,
        after=fmean(news) if news else None,
        cases=len(paired),
    )
    if not paired:
        return line
    # Trial against trial: a mean of three set against a single trial is lopsided even on noise.
    pairs = (pair for _, old, new in paired for pair in zip(old, new, strict=False))
    line.p_value = sign_flip(Counter(new - old for old, new in pairs))
    moves = [
        (new - old, n) for n, (old, new) in enumerate(zip(olds, news, strict=True)) if new != old
    ]
    line.cases_up = sum(move > 0 for move, _ in moves)
    line.cases_down = len(moves) - line.cases_up
    rose = sum(news) >= sum(olds)
    for move, n in nlargest(MOVED_CASES, moves, key=lambda m: ((m[0] > 0) == rose, abs(m[0]))):
        id_ = paired[n][0]
        example = (after if move > 0 else before).example(measure, id_)
        line.moved.append(
            MovedCase(
                case_id=id_, title=titles[id_], before=olds[n], after=news[n], example=example
            )
        )
    return line


def _mean(values: Sequence[int]) -> float:
    return values[0] if len(values) == 1 else fmean(values)


def _flag(lines: Sequence[Line]) -> None:
    """Holm's test, over the lines on which any case moved."""
    moved = sorted((line for line in lines if line.moved), key=lambda line: line.p_value or 0)
    significant = True
    for rank, line in enumerate(moved):
        before, after = line.before or 0, line.after or 0
        significant = significant and (line.p_value or 0) * (len(moved) - rank) <= FALSE_FLAGS
        real = (significant and abs(after - before) >= NOTICEABLE * before) or _stark(line)
        if real or (not before and line.cases_up / line.cases >= NEW_FROM.get(line.measure, inf)):
            line.flag = "fell" if after < before else "rose" if before else "new"


def _stark(line: Line) -> bool:
    """Doubled or halved, and on nearly every case: all that a handful of cases can show."""
    low, high = sorted((line.before or 0, line.after or 0))
    against, along = sorted((line.cases_up, line.cases_down))
    return high >= 2 * low and not against and along >= max(3, 0.8 * line.cases)


def _sandbox_warnings(writes: Counter[str]) -> list[str]:
    if not writes:
        return []
    listed = ", ".join(f"{name} ({count:,})" for name, count in writes.most_common(10))
    return [f"Write tools ran on your service, and may have changed real data: {listed}. {SANDBOX}"]
