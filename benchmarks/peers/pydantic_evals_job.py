"""The main job in pydantic-evals, which keeps no store: each report is saved as JSON at its end.

python pydantic_evals_job.py run CONCURRENCY MODEL...    (cases.jsonl is in the current folder)
python pydantic_evals_job.py regrade CONCURRENCY MODEL...

In place of `run`: `judge` adds a judge, `anthropic` uses that SDK, `endpoint` holds conversations
over bare aiohttp, and `chat` holds them through OpenAI's SDK.
"""

import asyncio
import json
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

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


@dataclass
class Judge(Evaluator):
    """One bare call, which is quicker than its own LLMJudge."""

    ask: ClassVar[Callable]

    async def evaluate(self, ctx: EvaluatorContext) -> bool:
        question = f"Is this polite? {ctx.inputs} {ctx.output}"
        verdict = await Judge.ask(question, response_format={"type": "json_object"})
        return json.loads(verdict)["score"] >= 0.7


async def evaluate(cases, task, graders: list[Evaluator], concurrency: int, saved: Path) -> int:
    dataset = Dataset(name="job", cases=cases, evaluators=graders)
    report = await dataset.evaluate(task, max_concurrency=concurrency, progress=False)
    saved.write_bytes(EvaluationReportAdapter.dump_json(report))
    return sum(all(check.value for check in case.assertions.values()) for case in report.cases)


def read_rows() -> list[dict]:
    return [json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()]


async def answer_all(task, concurrency: int, model: str, *more: Evaluator) -> int:
    rows = read_rows()
    cases = [Case(name=r["id"], inputs=r["question"], expected_output=r["expected"]) for r in rows]
    graders = [ThreeChecks(r"Ref \d{6}"), *more]
    return await evaluate(cases, task, graders, concurrency, Path(f"{model}.report"))


async def run(concurrency: int, model: str, judged: bool = False) -> int:
    import openai

    async with openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient()) as client:

        async def task(question: str, **params) -> str:
            messages = [{"role": "user", "content": question}]
            reply = await client.chat.completions.create(model=model, messages=messages, **params)
            return reply.choices[0].message.content

        Judge.ask = task
        return await answer_all(task, concurrency, model, *[Judge()] * judged)


async def run_anthropic(concurrency: int, model: str) -> int:
    import anthropic

    async with anthropic.AsyncAnthropic(http_client=anthropic.DefaultAioHttpClient()) as client:

        async def task(question: str) -> str:
            messages = [{"role": "user", "content": question}]
            reply = await client.messages.create(model=model, messages=messages, max_tokens=1024)
            return reply.content[0].text

        return await answer_all(task, concurrency, model)


async def converse(say, concurrency: int, model: str) -> int:
    follow_ups = {row["question"]: row["follow_ups"] for row in read_rows()}

    async def task(question: str) -> str:
        history = []
        for message in (question, *follow_ups[question]):
            reply = await say(message, history)
            history.append({"role": "user", "content": message})
            history.append({"role": "assistant", "content": reply})
        return reply

    return await answer_all(task, concurrency, model)


async def run_endpoint(concurrency: int, model: str) -> int:
    import aiohttp

    url = f"{os.environ['MOCK_URL']}/{model}"
    async with aiohttp.ClientSession() as client:

        async def say(message: str, history: list[dict]) -> str:
            async with client.post(url, json={"message": message, "history": history}) as sent:
                return (await sent.json())["reply"]

        return await converse(say, concurrency, model)


async def run_chat(concurrency: int, model: str) -> int:
    import openai

    async with openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient()) as client:

        async def say(message: str, history: list[dict]) -> str:
            messages = [*history, {"role": "user", "content": message}]
            reply = await client.chat.completions.create(model=model, messages=messages)
            return reply.choices[0].message.content

        return await converse(say, concurrency, model)


async def regrade(concurrency: int, model: str) -> int:
    stored = EvaluationReportAdapter.validate_json(Path(f"{model}.report").read_bytes()).cases
    answers = {case.inputs: case.output for case in stored}
    cases = [Case(name=c.name, inputs=c.inputs, expected_output=c.expected_output) for c in stored]

    async def task(question: str) -> str:
        return answers[question]

    graders = [ThreeChecks(r"Ref [0-4]\d{5}")]
    return await evaluate(cases, task, graders, concurrency, Path(f"{model}.regraded"))


async def main(action: str, concurrency: str, *models: str) -> None:
    job = {
        "run": run,
        "regrade": regrade,
        "judge": partial(run, judged=True),
        "anthropic": run_anthropic,
        "endpoint": run_endpoint,
        "chat": run_chat,
    }[action]
    print(sum([await job(int(concurrency), model) for model in models]))


asyncio.run(main(*sys.argv[1:]))
