"""The main job in DeepEval: answers from the OpenAI SDK, then `evaluate`, saved as JSON.

python deepeval_job.py run CONCURRENCY MODEL...    (cases.jsonl is in the current folder)
"""

import asyncio
import json
import re
import sys
from pathlib import Path

import openai
from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.metrics import BaseMetric
from deepeval.test_case import LLMTestCase


class Rule(BaseMetric):
    threshold = 1.0

    def __init__(self, label, holds):
        self.label, self.holds = label, holds

    def measure(self, test_case, *_, **__):
        self.success = self.holds(test_case.actual_output, test_case.expected_output)
        self.score = 1.0 if self.success else 0.0
        return self.score

    async def a_measure(self, test_case, *_, **__):
        return self.measure(test_case)

    def is_successful(self):
        return self.success

    @property
    def __name__(self):
        return self.label


async def answer_all(model: str, concurrency: int) -> list[LLMTestCase]:
    rows = iter([json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()])
    answered = []

    async def worker(client: openai.AsyncOpenAI) -> None:
        for row in rows:
            messages = [{"role": "user", "content": row["question"]}]
            completion = await client.chat.completions.create(model=model, messages=messages)
            output = completion.choices[0].message.content
            answered.append(
                LLMTestCase(
                    input=row["question"], actual_output=output, expected_output=row["expected"]
                )
            )

    async with openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient()) as client:
        await asyncio.gather(*(worker(client) for _ in range(concurrency)))
    return answered


def main(_action: str, concurrency: str, *models: str) -> None:
    rules = [
        Rule("contains", lambda answer, expected: expected in answer),
        Rule("not-contains", lambda answer, _: "FORBIDDEN" not in answer),
        Rule("regex", lambda answer, _: re.search(r"Ref \d{6}", answer) is not None),
    ]
    quiet = {"show_indicator": False, "print_results": False, "inspect_after_run": False}
    passed = 0
    for model in models:
        graded = evaluate(
            asyncio.run(answer_all(model, int(concurrency))),
            rules,
            # Its quicker mode for rules that call no model.
            async_config=AsyncConfig(run_async=False),
            cache_config=CacheConfig(write_cache=False),
            display_config=DisplayConfig(results_folder="results", **quiet),
        )
        passed += sum(result.success for result in graded.test_results)
    print(passed)


main(*sys.argv[1:])
