"""What reports say of diagnoses."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from evalake.records.change_tests import ChangeTest, Suspect
from evalake.records.diagnoses import Basis, Diagnosis, Fix
from evalake.reports import text
from evalake.reports.parts import Card, Field, Section, Table, Toned

CSV_COLUMNS = ("cause", "basis", "evidence", "fix", "fix_status")

_BASES: dict[Basis, str] = {
    "experiment": "shown by experiment",
    "sample": "inferred from experiments on other cases",
    "inspection": "read from the trial",
    "opinion": "a model's opinion",
    "none": "not determined",
}
_LISTED_CASES = 12


def diagnosis_of(suspect: Suspect) -> Diagnosis | None:
    return msgspec.convert(suspect.diagnosis, Diagnosis) if suspect.diagnosis else None


def diagnoses_in(test: ChangeTest) -> list[Diagnosis]:
    return [*filter(None, map(diagnosis_of, test.regressions)), *test.other_diagnoses]


def cause(diagnosis: Diagnosis) -> str:
    return diagnosis.cause.replace("_", " ")


def basis(diagnosis: Diagnosis) -> str:
    """How it is known, such as "shown by experiment"."""
    return _BASES[diagnosis.basis] + (", needs review" if diagnosis.needs_review else "")


def cause_field(diagnosis: Diagnosis) -> Field:
    return Field("Cause", f"{cause(diagnosis)} ({basis(diagnosis)})")


def diagnosis_fields(diagnosis: Diagnosis) -> list[Field]:
    fix = diagnosis.fix
    fields = [Field("Why", diagnosis.evidence)]
    if diagnosis.judge:
        votes = ", ".join(f"{n} {name.replace('_', ' ')}" for name, n in diagnosis.votes.items())
        fields.append(Field("Votes", f"{votes}, by {diagnosis.judge}"))
    fields.append(Field("Fix", fix.summary))
    if fix.patch:
        fields.append(Field("Patch", fix.patch.rstrip("\n"), "diff"))
    if proof := _proof(fix):
        fields.append(Field("Proof", proof))
    fields.append(Field("Owner", fix.owner))
    if fix.edits and fix.status != "failed":
        fields.append(Field("Apply", f"evalake fix {diagnosis.diagnosis_id}"))
    return fields


def diagnosis_parts(
    diagnoses: Sequence[Diagnosis], *, cards: int, rows: int
) -> list[str | Table | Card]:
    """One card per cause, with the cases that share it. The largest come first."""
    groups = defaultdict(list)
    for each in diagnoses:
        groups[each.cause, each.group or each.evidence, each.fix.patch].append(each)
    ordered = sorted(groups.values(), key=len, reverse=True)
    parts: list[str | Table | Card] = [_card(group) for group in ordered[:cards]]
    rest = [
        (_cases(group), cause(group[0]), _known_how(group), text.cut(group[0].fix.summary, 120))
        for group in ordered[cards : cards + rows]
    ]
    if rest:
        parts.append(Table(("cases", "cause", "known how", "fix"), rest))
    if (left := len(ordered) - cards - rows) > 0:
        parts.append(f"{text.plural(left, 'more cause')}: see the JSON, or the diagnoses view.")
    return parts


def diagnosis_section(test: ChangeTest, *, cards: int, rows: int) -> Section:
    return Section("Diagnosis", diagnosis_parts(diagnoses_in(test), cards=cards, rows=rows))


def true_rate(plain: float | None, true: float | None, setup_failures: int) -> str:
    if not setup_failures:
        return f"True pass rate: {text.rate(true)}. No failure was traced to the test or the run."
    return (
        f"True pass rate: {text.rate(true)} (plain: {text.rate(plain)}). It leaves out"
        f" {text.plural(setup_failures, 'failing case')} found to be the test's or the run's fault."
    )


def csv_cells(diagnosis: Diagnosis | None) -> list[object]:
    if diagnosis is None:
        return [None] * len(CSV_COLUMNS)
    fix = diagnosis.fix
    return [diagnosis.cause, basis(diagnosis), diagnosis.evidence, fix.summary, fix.status]


def _card(group: list[Diagnosis]) -> Card:
    lead = _lead(group)
    tone = (
        "passed" if lead.basis in ("experiment", "inspection") and not lead.needs_review else "warn"
    )
    cases = Field("Case" if len(group) == 1 else f"{len(group):,} cases", _cases(group))
    fields = [cases, *_inferred(group), *diagnosis_fields(lead)]
    fields = [_group_proof(group) if each.name == "Proof" else each for each in fields]
    return Card(cause(lead).capitalize(), Toned(_known_how(group), tone), fields)


def _lead(group: list[Diagnosis]) -> Diagnosis:
    """The case that was searched, or else one that was run."""
    return min(group, key=lambda each: (each.case_id != each.group, each.basis == "sample"))


def _known_how(group: list[Diagnosis]) -> str:
    said, inferred = basis(_lead(group)), sum(each.basis == "sample" for each in group)
    if inferred in (0, len(group)):
        return said
    return f"{said} on {len(group) - inferred:,}, inferred for {inferred:,}"


def _group_proof(group: list[Diagnosis]) -> Field:
    lead = _lead(group)
    confirmed = sum(each.fix.status == "confirmed" for each in group)
    if lead.fix.status != "confirmed" or confirmed == len(group):
        return Field("Proof", _proof(lead.fix))
    said = f"Confirmed on {confirmed:,} of the {len(group):,} cases."
    return Field("Proof", f'{said} For "{lead.case_id}": {lead.fix.detail}')


def _inferred(group: list[Diagnosis]) -> list[Field]:
    if not (inferred := sum(each.basis == "sample" for each in group)):
        return []
    target = group[0].test_id or f"{group[0].run_id}:{group[0].variant}"
    said = (
        f"{inferred:,} of them were not run again, since the fix repaired every case of a varied"
        f" sample. To try it on each: evalake diagnose {target} --every-case"
    )
    return [Field("Inferred", said)]


def _cases(group: list[Diagnosis]) -> str:
    more = len(group) - _LISTED_CASES
    listed = ", ".join(each.case_id for each in group[:_LISTED_CASES])
    return f"{listed} and {more:,} more" if more > 0 else listed


def _proof(fix: Fix) -> str:
    if fix.kind == "advice":
        return fix.detail
    word = {"confirmed": "Confirmed.", "failed": "Not confirmed.", "untested": "Not confirmed."}
    return f"{word[fix.status]} {fix.detail}".strip()
