"""The main job in pydantic-evals, which keeps no store: each report is saved as JSON at its end.

python pydantic_evals_job.py run CONCURRENCY MODEL...    (cases.jsonl is in the current folder)
python pydantic_evals_job.py regrade CONCURRENCY MODEL...
"""

import asyncio
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, EvaluatorContext
from pydantic_evals.reporting import EvaluationReportAdapter


@dataclass
class ThreeChecks(Evaluator):
    reference: str

    # Async, because a plain method is sent to a thread, which would slow the peer down.
    async def evaluate(self, ctx: EvaluatorContext) -> dict[str, bool]:
        answer = ctx.output
        return {
            "contains": ctx.expected_output in answer,
            "not-contains": "FORBIDDEN" not in answer,
            "regex": re.search(self.reference, answer) is not None,
        }


async def evaluate(cases, task, reference: str, concurrency: int, saved: Path) -> int:
    dataset = Dataset(name="job", cases=cases, evaluators=[ThreeChecks(reference)])
    report = await dataset.evaluate(task, max_concurrency=concurrency, progress=False)
    saved.write_bytes(EvaluationReportAdapter.dump_json(report))
    return sum(all(check.value for check in case.assertions.values()) for case in report.cases)


async def run(concurrency: int, model: str) -> int:
    import openai

    rows = [json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()]
    cases = [Case(name=r["id"], inputs=r["question"], expected_output=r["expected"]) for r in rows]
    async with openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient()) as client:

        async def task(question: str) -> str:
            messages = [{"role": "user", "content": question}]
            completion = await client.chat.completions.create(model=model, messages=messages)
            return completion.choices[0].message.content

        return await evaluate(cases, task, r"Ref \d{6}", concurrency, Path(f"{model}.report"))


async def regrade(concurrency: int, model: str) -> int:
    stored = EvaluationReportAdapter.validate_json(Path(f"{model}.report").read_bytes()).cases
    answers = {case.inputs: case.output for case in stored}
    cases = [Case(name=c.name, inputs=c.inputs, expected_output=c.expected_output) for c in stored]

    async def task(question: str) -> str:
        return answers[question]

    return await evaluate(cases, task, r"Ref [0-4]\d{5}", concurrency, Path(f"{model}.regraded"))


async def main(action: str, concurrency: str, *models: str) -> None:
    job = {"run": run, "regrade": regrade}[action]
    print(sum([await job(int(concurrency), model) for model in models]))


asyncio.run(main(*sys.argv[1:]))
