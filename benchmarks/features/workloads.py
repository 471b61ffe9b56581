"""Workspaces in which `m0` is production and `m1` breaks a few cases. Every tenth case fails."""

import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from benchmarks.harness import write_workload

BROKEN_EVERY = 1_000
TURNS = 5
_SAID = [
    "Thank you for waiting while I looked at booking {n} and the fare rules that apply to it.",
    "The flight on day {n} leaves in the morning, and there are seats left in both cabins.",
    "A change of date costs {n} dollars, which goes to the card that you paid with.",
    "Your membership includes two checked bags, and each further bag is {n} dollars.",
    "Unfortunately, a basic fare cannot be changed within {n} hours of departure.",
    "Could you tell me which of the {n} passengers this is for?",
    "I have updated booking {n}, and a confirmation is on its way to you.",
    "Would you like me to proceed with option {n}?",
]
_ASKED = ["Yes, go ahead with {n}.", "It is for booking {n}.", "What would {n} more bags cost?"]
_TOOLS = ["get_booking", "search_flights", "get_customer", "update_booking"]


def short_answers(folder: Path, url: str, cases: int, variants: int) -> None:
    """The main job: a model's answers of 300 characters."""
    _write_job(folder, url, cases, variants)
    rows = _read_rows(folder)
    for number, row in enumerate(rows):
        row["reworded"] = row["question"] if number % BROKEN_EVERY else f"Where is parcel {number}?"
    _write_rows(folder / "cases.jsonl", rows)
    spec = json.loads((folder / "job.yaml").read_text())
    spec["variants"]["m1"]["prompt"] = "{{reworded}}"
    (folder / "job.yaml").write_text(json.dumps(spec, indent=1))


def long_transcripts(folder: Path, url: str, cases: int, variants: int) -> None:
    """An agent's recorded conversations: 22 messages, 5 tool calls and about 6 kB each."""
    recordings = {f"m{i}": {"recorded": f"answers{i % 2}.jsonl"} for i in range(variants)}
    _write_job(folder, url, cases, variants)
    spec = json.loads((folder / "job.yaml").read_text())
    spec["graders"] += ["calls get_booking"]
    (folder / "job.yaml").write_text(json.dumps(spec | {"variants": recordings}, indent=1))
    for side in (0, 1):
        _write_rows(folder / f"answers{side}.jsonl", _answers(folder, side))


def write_inline(folder: Path) -> str:
    """The same evaluation with its cases inside its own file. Returns its name."""
    spec = yaml.safe_load((folder / "job.yaml").read_text())
    spec |= {"name": "inline", "dataset": _read_rows(folder)}
    (folder / "inline.yaml").write_text(yaml.dump(spec, Dumper=yaml.CSafeDumper, sort_keys=False))
    return "inline"


def write_transcripts(folder: Path) -> Path:
    """A case for `EvalSuite` from each of the workspace's."""
    expected = {"expected": {"contains": ["Ref"]}}
    return _write_rows(folder / "transcripts.jsonl", (a | expected for a in _answers(folder, 0)))


def write_traces(folder: Path) -> Path:
    """OTLP JSON: a trace of one chat span for each of the workspace's cases."""

    def export(number: int, messages: list[dict[str, Any]]) -> dict[str, Any]:
        said = [
            {"role": each["role"], "parts": [{"type": "text", "content": each["content"]}]}
            for each in messages
            if each["role"] != "tool" and each["content"]
        ]
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps(said[:-1]),
            "gen_ai.output.messages": json.dumps(said[-1:]),
        }
        span = {
            "traceId": f"{number:032x}",
            "spanId": f"{number:016x}",
            "name": "chat",
            "startTimeUnixNano": str(number * 10**9),
            "endTimeUnixNano": str((number + 1) * 10**9),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
        }
        return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}

    answers = enumerate(_answers(folder, 0), 1)
    return _write_rows(folder / "spans.jsonl", (export(n, a["messages"]) for n, a in answers))


def _write_job(folder: Path, url: str, cases: int, variants: int) -> None:
    judge = {"model": "openai/judge", "base_url": f"{url}/v1"}
    write_workload(folder, url, cases, variants, production="m0", concurrency=64, judge=judge)
    labels = (f"c{number},{'fail' if number % 10 == 9 else 'pass'}\n" for number in range(cases))
    (folder / "labels.csv").write_text("id,label\n" + "".join(labels))


def _answers(folder: Path, side: int) -> Iterator[dict[str, Any]]:
    """Whole conversations in a workspace of long transcripts, else a question and its answer."""
    chance, long = random.Random(side), "recorded" in (folder / "job.yaml").read_text()
    for number, row in enumerate(_read_rows(folder)):
        code = f"tc{number}z" if not side or number % BROKEN_EVERY else "unknown"
        messages = [
            {"role": "user", "content": row["question"]},
            *(_conversation(chance) if long else ()),
            {"role": "assistant", "content": f"The code is {code}. Ref 123456."},
        ]
        yield {"id": row["id"], "messages": messages}


def _conversation(chance: random.Random) -> list[dict[str, Any]]:
    def words(sentences: list[str], count: int) -> str:
        return " ".join(s.format(n=chance.randrange(999)) for s in chance.sample(sentences, count))

    messages: list[dict[str, Any]] = []
    for turn in range(TURNS):
        name = ("get_booking", "update_booking")[turn] if turn < 2 else chance.choice(_TOOLS)
        function = {"name": name, "arguments": json.dumps({"booking": chance.randrange(999)})}
        call = {"id": f"call{turn}", "type": "function", "function": function}
        flights = [{"flight": f"HT{chance.randrange(999)}", "status": "open"} for _ in range(10)]
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(flights)},
            {"role": "assistant", "content": words(_SAID if turn else _SAID[:6], 4)},
            {"role": "user", "content": words(_ASKED, 1)},
        ]
    return messages


def _read_rows(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / "cases.jsonl").read_text().splitlines()]


def _write_rows(path: Path, rows: Iterable[dict[str, Any]]) -> Path:
    with path.open("w") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)
    return path
