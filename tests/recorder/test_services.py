"""Real services, with the real provider clients, tested through the command line."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest

from tests.support.service import Service, anthropic_reply, openai_reply

ORDERS = [f"W{n}" for n in range(4)]


@pytest.fixture(params=["ninjaeval", "evalake.recorder"])
def shop(request):
    # No order is answered until all are being asked about, so the requests surely overlap.
    together = threading.Barrier(len(ORDERS), timeout=60)

    def provider(asked):
        is_openai = asked.path.endswith("completions")
        reply = openai_reply if is_openai else anthropic_reply
        if "shipped" in asked.prompt:
            return reply(f"Good news: {asked.prompt}")
        if asked.prompt in ORDERS:
            together.wait()
        arguments = json.dumps(asked.prompt) if is_openai else {"order_id": asked.prompt}
        return reply(tool_calls=[("get_order", arguments)])

    with Service(provider) as service:
        command = [sys.executable, Path(__file__).with_name("shop.py"), request.param, service.url]
        offline = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=offline) as server:
            try:
                yield f"http://127.0.0.1:{int(server.stdout.readline())}"
            finally:
                server.kill()


def test_a_service_shows_each_test_its_own_calls_and_real_users_nothing(shop, tmp_path):
    def evalake(*args):
        command = [Path(sys.executable).with_name("evalake"), *args, "--json"]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    cases = [
        {"id": order, "input": order,
         "expected_tool_calls": [{"name": "get_order", "arguments": {"order_id": order}}]}
        for order in ORDERS
    ]  # fmt: skip
    evaluation = {
        "dataset": {"records": cases},
        "variants": {name: {"endpoint": f"{shop}/{name}"} for name in ("openai", "anthropic")},
        "graders": [{"type": "contains", "expected": "{{input}} has shipped"}],
    }
    (tmp_path / "shop.yaml").write_text(json.dumps(evaluation))

    run = evalake("run", "shop.yaml")

    assert [variant["passed"] for variant in run["variants"]] == [4, 4]
    rows = evalake(
        "sql",
        "select case_id, input_tokens, cost_usd, name, result"
        " from trials join tool_calls using (run_id, variant, case_id, trial)",
    )
    assert sorted(row["case_id"] for row in rows) == sorted(ORDERS * 2)
    for row in rows:
        assert f"{row['case_id']} has shipped" in row["result"]
        assert row["input_tokens"] == 20 and row["cost_usd"] > 0
    real = httpx.post(f"{shop}/openai", json={"message": "R1"}, trust_env=False)
    assert real.json() == {"reply": "Good news: R1 has shipped"}
