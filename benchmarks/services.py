"""The main job with a judge, in conversations, over TLS, and in each provider's format."""

import json
import subprocess
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from benchmarks.harness import Mock, duration, mock_service, row, table
from benchmarks.logins import google_key
from benchmarks.main_job import Job
from benchmarks.peers import Peers

Row = tuple[str, Job, str | None]
"""A title, a job of about as many calls as the others, and the peer's action."""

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
VARIANTS = 6
"""Enough calls that start-up decides nothing."""


def services(scratch: Path, peers: Peers, cases: int) -> None:
    with_peer = peers.ready("pydantic_evals")
    table("Service", "Calls", "Time", "CPU", "Calls/s", "pydantic-evals")
    certificate = _certificate(scratch)
    with mock_service() as plain, mock_service(certificate=certificate) as secure:
        jobs = chain(_beside_peer(scratch, plain, secure, cases), _providers(scratch, plain, cases))
        for title, job, peer_action in jobs:
            if with_peer and peer_action:
                ours, theirs = job.around(peers, "pydantic_evals", peer_action)
                beside = f"{duration(theirs.wall_s)}, {theirs.wall_s / ours.wall_s:.1f}x as long"
            else:
                ours, beside = job.evalake(), ""
            times = map(duration, (ours.wall_s, ours.cpu_s))
            row(title, f"{job.calls:,}", *times, f"{job.calls / ours.wall_s:,.0f}", beside)


def _beside_peer(scratch: Path, plain: Mock, secure: Mock, cases: int) -> Iterator[Row]:
    yield "OpenAI", Job(scratch / "openai", plain, cases, VARIANTS), None
    yield "OpenAI, over TLS", Job(scratch / "tls", secure, cases, VARIANTS), "run"

    job = Job(scratch / "judge", plain, cases // 2, VARIANTS)
    job.calls *= 2
    judge = {"model": "openai/judge", "base_url": f"{plain.url}/v1"}
    polite = {"type": "llm-judge", "criteria": "It is polite."}
    _edit(job, lambda spec: {"judge": judge, "graders": [*spec["graders"], polite]})
    yield "OpenAI, with a judge", job, "judge"

    job = _conversations(scratch / "endpoint", plain, cases)
    _set_variants(job, lambda name: {"endpoint": f"{plain.url}/{name}"})
    yield f"An endpoint, {TURNS} turns; the peer calls it with bare aiohttp", job, "endpoint"

    job = _conversations(scratch / "chat", plain, cases)
    endpoint = {"url": f"{plain.url}/v1/chat/completions", "format": "openai"}
    _set_variants(job, lambda name: {"endpoint": endpoint, "model": name})
    yield "The same in OpenAI's format; the peer calls it with OpenAI's SDK", job, "chat"


def _providers(scratch: Path, mock: Mock, cases: int) -> Iterator[Row]:
    def job_of(title: str, prefix: str, cases: int, **access: str) -> Job:
        job = Job(scratch / title, mock, cases, VARIANTS)
        _set_variants(job, lambda name: {"model": prefix + name, **access})
        return job

    access = {"base_url": mock.url, "api_key": "mock-key-of-the-benchmark"}
    for title, prefix in PROVIDERS.items():
        peer_action = "anthropic" if title == "Anthropic" else None
        yield title, job_of(title, prefix, cases, **access), peer_action

    job = job_of("signed", PROVIDERS["Bedrock"], cases)
    job.env |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_BEDROCK_RUNTIME_ENDPOINT": mock.url,
        "AWS_REGION": "eu-west-1",
        "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE",
        "AWS_SECRET_ACCESS_KEY": "mock-secret-of-the-benchmark",
    }
    yield "Bedrock, signed", job, None

    key = scratch / "google.json"
    key.write_text(json.dumps(google_key(f"{mock.url}/token")))
    for title, prefix in ("Gemini", "vertex_ai/gemini-"), ("Claude", "vertex_ai/claude-"):
        job = job_of(f"vertex-{title}", prefix, cases)
        job.env |= {
            "NO_GCE_CHECK": "true",
            "GOOGLE_APPLICATION_CREDENTIALS": str(key),
            "VERTEXAI_API_BASE": mock.url,
        }
        yield f"{title} on Vertex AI", job, None

    job = job_of("litellm", "nebius/", max(cases // 10, 1), **access)
    yield "Through LiteLLM, at a tenth of the size", job, None


def _conversations(folder: Path, mock: Mock, cases: int) -> Job:
    job = Job(folder, mock, cases // TURNS, VARIANTS)
    job.calls *= TURNS
    path = folder / "cases.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    talks = [each | {"follow_ups": [each["question"]] * (TURNS - 1)} for each in rows]
    path.write_text("\n".join(map(json.dumps, talks)))
    return job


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
