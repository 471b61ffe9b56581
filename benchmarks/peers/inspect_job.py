"""The main job in Inspect, with its display, live log and control server off.

python inspect_job.py run CONCURRENCY MODEL...    (cases.jsonl is in the current folder)
"""

import re
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import Score, mean, scorer


@scorer(metrics={"passed": [mean()]})
def three_checks():
    """One scorer, which is quicker than three."""

    async def score(state, target):
        answer = state.output.completion
        found = {
            "contains": target.text in answer,
            "not-contains": "FORBIDDEN" not in answer,
            "regex": re.search(r"Ref \d{6}", answer) is not None,
        }
        return Score(value=found | {"passed": all(found.values())})

    return score


def main(_action: str, concurrency: str, *models: str) -> None:
    fields = FieldSpec(input="question", target="expected")
    dataset = json_dataset(str(Path("cases.jsonl").resolve()), fields)
    logs = inspect_ai.eval(
        inspect_ai.Task(dataset=dataset, scorer=three_checks()),
        model=[f"openai-api/mock/{model}" for model in models],
        max_connections=int(concurrency),
        max_tasks=1,
        display="none",
        log_realtime=False,
        score_display=False,
        log_model_api=False,
        ctl_server=False,
    )
    shares = [log.results.scores[0].metrics["mean"].value for log in logs]
    print(round(sum(shares) * len(dataset)))


main(*sys.argv[1:])
