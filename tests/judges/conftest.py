import asyncio
import json
from pathlib import Path

import pytest

from evalake.graders.grading import Grading
from evalake.graders.judges import JudgeSpec, standalone
from evalake.models.spec import Limits, Price
from evalake.parsing.messages import transcript_of
from evalake.records import Case
from tests.support.service import Service, in_turn, openai_reply


class Bench:
    """Grades with a judge that is a scripted service."""

    def __init__(self, service):
        self.service, self.requests, self.calls = service, service.requests, []
        self.spec = JudgeSpec(
            model="openai/judge", base_url=service.url, price=Price(input=1000, output=2000)
        )

    def says(self, *replies):
        self.service.handler = in_turn(*map(openai_reply, replies))

    def grade_all(self, graders, *trials, **options):
        """The grades of each (case fields, transcript), with one memory of verdicts."""
        grading = Grading(graders, base_dir=Path(), judge=self.spec, **options)
        cases = [Case(id=str(n), fields=fields) for n, (fields, _) in enumerate(trials)]
        grading.check(cases)

        async def grade():
            async with standalone(Limits(retries=0)) as services:
                self.calls = services.calls
                pairs = zip(cases, trials, strict=True)
                return await asyncio.gather(
                    *(grading.grade_later(case, trial[1], services) for case, trial in pairs)
                )

        return asyncio.run(grade())

    def grade(self, grader, answer="Paris.", **fields):
        if isinstance(answer, str):
            answer = self.chat(fields.get("question", "What is the capital of France?"), answer)
        ((grade,),) = self.grade_all([grader], (fields, answer))
        return grade

    @staticmethod
    def chat(*texts):
        roles = ("user", "assistant")
        return transcript_of([{"role": roles[n % 2], "content": t} for n, t in enumerate(texts)])


@pytest.fixture
def judge():
    with Service(lambda _: openai_reply({"score": 0.9, "reasoning": "Good."})) as service:
        yield Bench(service)


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    """Writes `shop.yaml`, whose variants have these answers by case id, in a new workspace."""
    monkeypatch.chdir(tmp_path)

    def write(graders=('says "yes"',), **variants):
        for name, answers in variants.items():
            rows = [
                {"id": case_id, "output": output}
                for case_id, outputs in answers.items()
                for output in (outputs if isinstance(outputs, list) else [outputs])
            ]
            Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        settings = {
            "dataset": [{"id": case_id, "input": f"Question {case_id}"} for case_id in answers],
            "variants": {name: {"recorded": f"{name}.jsonl"} for name in variants},
            "graders": graders,
        }
        Path("shop.yaml").write_text(json.dumps(settings))
        return Path("shop.yaml")

    return write
