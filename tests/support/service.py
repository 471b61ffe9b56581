"""A scripted HTTP service on loopback, and builders for providers' replies.

with Service(lambda request: openai_reply(f"You said {request.prompt}")) as service:
    ...  # base_url=service.url
    assert service.requests[0].json["model"] == "local"
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass
class Request:
    method: str
    path: str
    headers: Message  # looked up in any letter case; None when absent
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def prompt(self):
        """The content of the last message of a chat request."""
        return self.json["messages"][-1]["content"]


@dataclass
class Response:
    """`body` is JSON (a dict or list), text, bytes, or an iterator of bytes sent as they come."""

    body: Any = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


DROP = Response(status=0)
"""Closes the connection without a reply."""


class Service:
    """Answers each request with `handler(request)`: a `Response`, or just its body.

    A handler that hangs should wait on `service.closing`, so that it ends with the test.
    """

    def __init__(self, handler, *, tls=None):
        self.handler = handler
        self.requests = []
        self.closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.service = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


def in_turn(*replies):
    """A handler that gives these replies in order, and then the last one for ever."""
    remaining = iter(replies)
    return lambda request: next(remaining, replies[-1])


def error_reply(status, message="Something went wrong.", *, headers=None, **error):
    """An error as OpenAI and Anthropic shape it. `error` adds keys such as `type` or `code`."""
    return Response({"error": {"message": message, **error}}, status, headers or {})


def openai_reply(content=None, *, tool_calls=(), finish_reason=None, usage=None, model="local"):
    """A chat completion. `tool_calls` are (name, arguments) pairs; a dict is sent as JSON text."""
    message = {"role": "assistant", "content": _text(content)}
    if tool_calls:
        message["tool_calls"] = [
            {"id": f"call_{i}", "type": "function", "function": {"name": n, "arguments": _text(a)}}
            for i, (n, a) in enumerate(tool_calls)
        ]
    finish_reason = finish_reason or ("tool_calls" if tool_calls else "stop")
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": usage or {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    }


def anthropic_reply(content=None, *, tool_calls=(), stop_reason=None, usage=None, model="local"):
    """A message. `tool_calls` are (name, arguments) pairs."""
    blocks = [] if content is None else [{"type": "text", "text": _text(content)}]
    blocks += [
        {"type": "tool_use", "id": f"toolu_{i}", "name": name, "input": arguments}
        for i, (name, arguments) in enumerate(tool_calls)
    ]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks,
        "stop_reason": stop_reason or ("tool_use" if tool_calls else "end_turn"),
        "usage": usage or {"input_tokens": 10, "output_tokens": 5},
    }


def embeddings_reply(vectors, *, tokens=10):
    data = [{"object": "embedding", "index": i, "embedding": v} for i, v in enumerate(vectors)]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "model": "local", "data": data, "usage": usage}


def event_stream(*events):
    """Server-sent events, one for each JSON value or text, such as "[DONE]"."""
    body = "".join(f"data: {_text(event)}\n\n" for event in events)
    return Response(body, headers={"Content-Type": "text/event-stream"})


def _text(value):
    return value if value is None or isinstance(value, str) else json.dumps(value)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # the caller may give up first
            super().handle()

    def _answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.service.requests.append(request)
        reply = self.server.service.handler(request)
        if reply is DROP:
            self.close_connection = True
        else:
            self._send(reply if isinstance(reply, Response) else Response(reply))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def _send(self, response):
        body, kind = response.body, "text/plain; charset=utf-8"
        if isinstance(body, dict | list):
            body, kind = json.dumps(body), "application/json"
        if isinstance(body, str):
            body = body.encode()
        whole = isinstance(body, bytes)
        ending = {"Content-Length": len(body)} if whole else {"Connection": "close"}
        headers = {name.title(): value for name, value in response.headers.items()}
        self.send_response(response.status)
        for name, value in {"Content-Type": kind, **ending, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for chunk in [body] if whole else body:
            self.wfile.write(chunk)

    def log_message(self, *_):
        pass
