"""A mock model and endpoint that costs almost no CPU, for benchmarks and fault tests.

    python benchmarks/mock_service.py --port 0 --latency-ms 50 --rate-429 0.2

It listens on 127.0.0.1 and prints its URL.

    POST .../chat/completions   OpenAI's format
    POST .../messages           Anthropic's format, and likewise ...:rawPredict
    POST ...:generateContent    Gemini's format
    POST .../converse           Bedrock's format
    POST .../api/chat           Ollama's format
    POST /token                 an access token, as Google gives one
    POST anything else          the default endpoint format
    GET  /stats                 counts; `repeated` is how many billed requests were seen before
    POST /reset                 zero them

A reply starts with the question and holds `Ref ` and six digits. With a response format, it is a
judge's passing verdict. Replies and faults depend only on the request, the seed and how often
that request was seen, so they are the same in any order of arrival.
"""

import argparse
import asyncio
import re
import ssl
from collections import Counter
from contextlib import suppress
from hashlib import blake2b
from http import HTTPStatus
from typing import Any

import msgspec

FILLER = "Thank you for getting in touch, we have looked into this for you. "
COUNTS = ("requests", "billed", "repeated", "throttled", "errors", "dropped", "peak_in_flight")
CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
VERDICT = {"type": "object", "properties": {"reason": {}, "score": {"type": "number"}}}


def response(status: int, value: Any, headers: bytes = b"") -> bytes:
    body = msgspec.json.encode(value)
    head = b"HTTP/1.1 %d %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n%b\r\n"
    return head % (status, HTTPStatus(status).phrase.encode(), len(body), headers) + body


def error(status: int, kind: str, headers: bytes = b"") -> bytes:
    return response(status, {"error": {"type": kind, "message": f"Mock {kind}."}}, headers)


def question_of(request: dict[str, Any]) -> str:
    if "contents" in request:
        return request["contents"][-1]["parts"][0]["text"]
    content = request["messages"][-1]["content"] if "messages" in request else request["message"]
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def schema_of(request: dict[str, Any]) -> dict[str, Any] | None:
    if wanted := request.get("response_format"):
        return wanted.get("json_schema", {}).get("schema", VERDICT)
    return request.get("output_config", {}).get("format", {}).get("schema")


def approval(schema: dict[str, Any]) -> Any:
    """A value that fits `schema` and says yes."""
    if "enum" in schema:
        return schema["enum"][0]
    match schema.get("type"):
        case "object":
            return {name: approval(each) for name, each in schema.get("properties", {}).items()}
        case "array":
            return [approval(schema.get("items", {}))]
        case "number" | "integer":
            return schema.get("maximum", 1)
        case "boolean":
            return True
    return "The answer meets the criteria."


def shaped(path: bytes, model: Any, text: str, input_tokens: int) -> dict[str, Any]:
    output_tokens = len(text) // 4
    if path.endswith(b"/chat/completions"):
        message = {"role": "assistant", "content": text}
        return {
            "id": "chatcmpl-mock",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {
                "prompt_tokens": input_tokens,
                "completion_tokens": output_tokens,
                "total_tokens": input_tokens + output_tokens,
            },
        }
    if path.endswith((b"/messages", b":rawPredict")):
        return {
            "id": "msg_mock",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
        }
    if path.endswith(b":generateContent"):
        content = {"role": "model", "parts": [{"text": text}]}
        return {
            "candidates": [{"content": content, "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": input_tokens,
                "candidatesTokenCount": output_tokens,
                "totalTokenCount": input_tokens + output_tokens,
            },
        }
    if path.endswith(b"/converse"):
        return {
            "output": {"message": {"role": "assistant", "content": [{"text": text}]}},
            "stopReason": "end_turn",
            "usage": {
                "inputTokens": input_tokens,
                "outputTokens": output_tokens,
                "totalTokens": input_tokens + output_tokens,
            },
        }
    if path.endswith(b"/api/chat"):
        message = {"role": "assistant", "content": text}
        return {"message": message, "prompt_eval_count": input_tokens, "eval_count": output_tokens}
    return {"reply": text, "tool_calls": []}


class Mock:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.filler = FILLER * (options.reply_chars // len(FILLER) + 1)
        self.in_flight = 0
        self.reset()

    def reset(self) -> None:
        self.counts = dict.fromkeys(COUNTS, 0)
        self.tries: Counter[bytes] = Counter()
        self.billed: set[bytes] = set()

    def serve(self, path: bytes, body: bytes, connection: asyncio.Transport) -> None:
        match path:
            case b"/token":
                connection.write(response(200, {"access_token": "mock-token", "expires_in": 3600}))
            case b"/stats" | b"/reset":
                if path == b"/reset":
                    self.reset()
                connection.write(response(200, self.counts))
            case _:
                self.call(path, body, connection)

    def call(self, path: bytes, body: bytes, connection: asyncio.Transport) -> None:
        self.counts["requests"] += 1
        key = blake2b(path + body, digest_size=8).digest()
        fault = self.fault(key)
        if fault:
            self.counts[fault] += 1
        if fault == "dropped":
            connection.abort()
        elif fault == "throttled":
            connection.write(error(429, "rate_limit_exceeded", b"Retry-After: 1\r\n"))
        elif fault == "errors":
            connection.write(error(500, "server_error"))
        else:
            self.answer(path, body, key, connection)

    def fault(self, key: bytes) -> str | None:
        options = self.options
        if not (options.rate_429 or options.rate_500 or options.rate_drop):
            return None
        self.tries[key] += 1
        digest = blake2b(b"%b %d %d" % (key, options.seed, self.tries[key]), digest_size=8).digest()
        draw = int.from_bytes(digest) / 2**64
        rates = options.rate_429, options.rate_500, options.rate_drop
        for name, rate in zip(("throttled", "errors", "dropped"), rates, strict=True):
            if draw < rate:
                return name
            draw -= rate
        return None

    def answer(self, path: bytes, body: bytes, key: bytes, connection: asyncio.Transport) -> None:
        try:
            request = msgspec.json.decode(body)
            question, schema = question_of(request), schema_of(request)
        except msgspec.DecodeError, LookupError, TypeError, AttributeError:
            connection.write(error(400, "invalid_request_error"))
            return
        if schema:
            text = msgspec.json.encode(approval(schema)).decode()
        else:
            text = f"{question[:120]} Ref {int.from_bytes(key) % 10**6:06d}. "
            text += self.filler[: max(self.options.reply_chars - len(text), 0)]
        reply = response(200, shaped(path, request.get("model"), text, len(body) // 4))
        # Billed on arrival: a provider charges even when the caller has died since.
        self.billed.add(key)
        self.counts["billed"] += 1
        self.counts["repeated"] = self.counts["billed"] - len(self.billed)
        self.in_flight += 1
        self.counts["peak_in_flight"] = max(self.counts["peak_in_flight"], self.in_flight)
        if latency_ms := self.options.latency_ms:
            asyncio.get_running_loop().call_later(latency_ms / 1000, self.send, connection, reply)
        else:
            self.send(connection, reply)

    def send(self, connection: asyncio.Transport, reply: bytes) -> None:
        self.in_flight -= 1
        if not connection.is_closing():
            connection.write(reply)


class Connection(asyncio.Protocol):
    """Just enough HTTP/1.1: requests with a Content-Length, one at a time."""

    def __init__(self, mock: Mock) -> None:
        self.mock, self.received = mock, b""

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, complete, body = self.received.partition(b"\r\n\r\n")
        length = CONTENT_LENGTH.search(head)
        if complete and len(body) >= (int(length[1]) if length else 0):
            self.received = b""
            self.mock.serve(head.split(b" ", 2)[1].partition(b"?")[0], body, self.transport)


async def serve(options: argparse.Namespace) -> None:
    mock, tls = Mock(options), None
    if options.tls_cert:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(options.tls_cert, options.tls_key)
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(mock), "127.0.0.1", options.port, ssl=tls, backlog=4096
    )
    port = server.sockets[0].getsockname()[1]
    print(f"{'https' if tls else 'http'}://127.0.0.1:{port}", flush=True)
    await server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--port", type=int, default=0, help="0 picks a free one")
    parser.add_argument("--latency-ms", type=float, default=0)
    parser.add_argument("--rate-429", type=float, default=0, help="share of requests, 0 to 1")
    parser.add_argument("--rate-500", type=float, default=0)
    parser.add_argument("--rate-drop", type=float, default=0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--reply-chars", type=int, default=300)
    parser.add_argument("--tls-cert")
    parser.add_argument("--tls-key")
    with suppress(KeyboardInterrupt):
        asyncio.run(serve(parser.parse_args()))


if __name__ == "__main__":
    main()
