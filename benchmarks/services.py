"""The main job with a judge, in conversations, over TLS, and in each provider's format."""

import json
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import Mock, duration, mock_service, row, table
from benchmarks.main_job import Job
from benchmarks.peers import Peers

PROVIDERS = {
    "Anthropic": "anthropic/claude-",
    "Azure": "azure/",
    "Bedrock": "bedrock/us.amazon.nova-",
    "Gemini": "gemini/gemini-",
    "Groq": "groq/",
    "Ollama": "ollama/",
    "OpenRouter": "openrouter/",
}
"""How the names of each provider's models begin."""
TURNS = 3


def services(scratch: Path, peers: Peers, cases: int) -> None:
    with_peer = peers.ready("pydantic_evals")
    table("Service", "Calls", "Time", "Calls/s", "Against the first", "pydantic-evals")
    first = None
    certificate = _certificate(scratch)
    with mock_service() as plain, mock_service(certificate=certificate) as secure:
        for title, job, peer_action in _jobs(scratch, plain, secure, cases):
            ours = job.evalake().wall_s
            rate, beside = job.calls / ours, ""
            first = first or rate
            if with_peer and peer_action:
                theirs = job.peer(peers, "pydantic_evals", peer_action).wall_s
                beside = f"{duration(theirs)}, {theirs / ours:.1f}x as long"
            row(
                title,
                f"{job.calls:,}",
                duration(ours),
                f"{rate:,.0f}",
                f"{rate / first:.2f}",
                beside,
            )


def _jobs(
    scratch: Path, plain: Mock, secure: Mock, cases: int
) -> Iterator[tuple[str, Job, str | None]]:
    """Each makes about as many calls as the others. The last item is the peer's action."""
    yield "OpenAI", Job(scratch / "openai", plain, cases, 2), None
    yield "OpenAI, over TLS", Job(scratch / "tls", secure, cases, 2), "run"

    job = Job(scratch / "judge", plain, cases // 2, 2)
    job.calls *= 2
    judge = {"model": "openai/judge", "base_url": f"{plain.url}/v1"}
    polite = {"type": "llm-judge", "criteria": "It is polite."}
    _edit(job, lambda spec: {"judge": judge, "graders": [*spec["graders"], polite]})
    yield "OpenAI, with a judge", job, "judge"

    job = Job(scratch / "endpoint", plain, cases // TURNS, 2)
    job.calls *= TURNS
    path = job.folder / "cases.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    talks = [each | {"follow_ups": [each["question"]] * (TURNS - 1)} for each in rows]
    path.write_text("\n".join(map(json.dumps, talks)))
    _set_variants(job, lambda name: {"endpoint": f"{plain.url}/{name}"})
    yield f"An endpoint, {TURNS} turns", job, "endpoint"

    for title, prefix in PROVIDERS.items():
        job = Job(scratch / title, plain, cases, 2)
        access = {"base_url": plain.url, "api_key": "mock-key-of-the-benchmark"}
        _set_variants(job, lambda name, p=prefix, a=access: {"model": p + name, **a})
        yield title, job, "anthropic" if title == "Anthropic" else None


def _edit(job: Job, change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    file = job.folder / "job.yaml"
    spec = json.loads(file.read_text())
    file.write_text(json.dumps(spec | change(spec)))


def _set_variants(job: Job, variant: Callable[[str], dict[str, Any]]) -> None:
    _edit(job, lambda _: {"variants": {name: variant(name) for name in job.models}})


def _certificate(folder: Path) -> Path:
    """Self-signed, with its key in the same file."""
    path = folder / "mock.pem"
    options = "-x509 -newkey rsa:2048 -nodes -subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", "req", *options.split(), "-keyout", path, "-out", path]
    subprocess.run(command, check=True, capture_output=True)
    return path
