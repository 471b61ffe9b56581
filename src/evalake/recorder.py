"""Shows evalake what happens inside your service: its tool calls, model calls and documents.

    recorder.instrument()                      # OpenAI, Anthropic and LiteLLM calls

    @recorder.tool                             # arguments, result or error, and duration
    def get_order(order_id): ...

    def chat(request):
        with recorder.capture(request.headers) as run:
            reply = agent(request.message)
        return run.attach({"reply": reply})    # unchanged for real users

This file needs only the standard library, so a service can copy it. It records only requests
that carry the test header, and never raises into your code.
"""

import functools
import importlib.util
import inspect
import json
import sys
import threading
from annotationlib import Format
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from importlib.machinery import ModuleSpec, PathFinder
from time import perf_counter
from typing import Any, overload

TEST_HEADER = "X-NinjaEval-Test"
MAX_TOOL_CALLS = 1000
MAX_TURNS = 200
MAX_TURN_MESSAGES = 30
MAX_TURN_TEXT = 4000
MAX_RESULT_TEXT = 100_000
WITHHELD = "[withheld: redaction failed]"

Fields = dict[str, Any]

# Kept on `sys`, so that a service's own copy of this file and evalake's record into one run.
_RUN: ContextVar[Run | None] = vars(sys).setdefault(
    "_evalake_run", ContextVar("evalake_run", default=None)
)
_IN_MODEL_CALL = ContextVar("evalake_in_model_call", default=False)
_REAL_USER: ContextVar[bool] = vars(sys).setdefault(
    "_evalake_real_user", ContextVar("evalake_real_user", default=False)
)
# The last tool that ran outside any request, and when. Any test in progress may have caused it.
_UNRECORDED: Fields = vars(sys).setdefault("_evalake_unrecorded", {"tool": None, "at": 0.0})


class Run:
    """What one request recorded. An inactive run records and attaches nothing."""

    def __init__(self, active: bool, redact: Callable[[str], str] | None = None) -> None:
        self.active, self._redact = active, redact
        self.tool_calls: list[Fields] = []
        self.turns: list[Fields] = []
        self.context: Fields = {}
        self.threads: list[threading.Thread] = []
        self._started = perf_counter()

    def unseen(self) -> str | None:
        """Why `tool_calls` may lack a call, if it may."""
        if _UNRECORDED["at"] >= self._started:
            return (
                f'Meanwhile, the tool "{_UNRECORDED["tool"]}" ran where the recorder cannot tell '
                "for whom. Call instrument() and use a ThreadPoolExecutor, run your thread "
                "through contextvars.copy_context().run, or put other work inside capture()."
            )
        if any(thread.is_alive() for thread in self.threads):
            return "A thread that the request started was still running. Join it before replying."
        return None

    def attach[T](self, body: T) -> T:
        """For a test, a copy of the dict `body` with the block. Otherwise `body` itself."""
        if self.active and isinstance(body, dict):
            return {**body, "ninjaeval": self.block()}  # type: ignore[return-value]
        return body

    def block(self) -> Fields | None:
        """The `ninjaeval` block as plain, redacted JSON. None for real users."""
        if not self.active:
            return None
        unseen = self.unseen()
        return {
            **self._publish(self.context, MAX_RESULT_TEXT),
            **({"unseen": unseen} if unseen else {}),
            "version": 1,
            "tool_calls": [
                self._publish(c, MAX_RESULT_TEXT) for c in self.tool_calls[:MAX_TOOL_CALLS]
            ],
            "turns": [self._publish(turn, MAX_TURN_TEXT) for turn in self.turns[:MAX_TURNS]],
            "dropped_tool_calls": max(0, len(self.tool_calls) - MAX_TOOL_CALLS),
            "dropped_turns": max(0, len(self.turns) - MAX_TURNS),
        }

    def _publish(self, fields: Fields, limit: int) -> Fields:
        """Redact, and only then cut: half an email address would escape a redactor."""
        public: Fields = {}
        for key, value in list(fields.items()):
            if key in ("messages_in", "contexts"):
                public[key] = [self._publish(item, limit) for item in value]
            elif key in ("name", "role", "model", "tool_calls") or isinstance(value, int | float):
                public[key] = self._mask(value) if key == "result" else value
            elif value is not None:
                value = self._mask(value)
                text = _text(value)
                # Checks read arguments, so those are never cut.
                public[key] = text[:limit] + "…" if text[limit:] and key != "arguments" else value
        return public

    def _mask(self, value: Any) -> Any:
        if self._redact is None:
            return value
        with suppress(Exception):
            masked = self._redact(_text(value))
            if isinstance(masked, str):
                return _plain(masked if isinstance(value, str) else json.loads(masked))
        return WITHHELD


class capture:
    """Record one request, if it is a test. Use it with `with` or `async with`.

    `redact` maps text to text, and sees structured values as JSON. A value that it fails on is
    withheld.
    """

    def __init__(
        self, headers: Any = None, redact: Callable[[str], str] | None = None, force: bool = False
    ) -> None:
        self._headers = _read_headers(headers)
        self._run = Run(force or bool(self._headers.get(TEST_HEADER.lower())), redact)
        self._spans = ExitStack()

    def __enter__(self) -> Run:
        # Not a reset token: a framework may enter and leave in different contexts.
        self._outer = _RUN.get(), _REAL_USER.get()
        _RUN.set(self._run if self._run.active else None)
        _REAL_USER.set(not self._run.active and self._outer[0] is None)
        if self._run.active:
            _wrap_module(threading)
            test = {"ninjaeval.test_id": self._headers.get(TEST_HEADER.lower(), "")}
            self._spans.enter_context(_span("ninjaeval.test", test, self._headers))
        return self._run

    def __exit__(self, *_: object) -> None:
        self._spans.close()
        _RUN.set(self._outer[0])
        _REAL_USER.set(self._outer[1])

    async def __aenter__(self) -> Run:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()


def current() -> Run:
    """The run that is being recorded, or an inactive one."""
    return _RUN.get() or Run(False)


def set_context(**fields: Any) -> None:
    """Say how this request ran: `sandbox`, `session_id`, `intent`."""
    if run := _RUN.get():
        run.context.update({k: _plain(v) for k, v in fields.items() if k != "contexts"})
        if "contexts" in fields:
            record_contexts(fields["contexts"])


def record_contexts(documents: Any) -> None:
    """Record retrieved documents, best first: texts, or things with an `id` and a `text`."""
    if run := _RUN.get():
        found = run.context.setdefault("contexts", [])
        with suppress(Exception):
            for document in [documents] if isinstance(documents, str | dict) else documents:
                name = _get(document, "id", "doc_id", "document_id")
                text = _get(document, "text", "content", "page_content")
                text = document if text is None else text
                found.append({"id": name and _text(_plain(name)), "text": _text(_plain(text))})


def record_tool_call(
    name: str,
    arguments: Any = None,
    result: Any = None,
    error: Any = None,
    duration_ms: float | None = None,
    **fields: Any,
) -> None:
    """Record a tool that `@tool` does not wrap. `fields`: `attempt`, `agent`, `parent`."""
    if run := _RUN.get():
        outcome = {"result": result} if error is None else {"error": _describe(error)}
        arguments = {} if arguments is None else arguments
        given = {"name": name, "arguments": arguments, "duration_ms": duration_ms, **outcome}
        run.tool_calls.append(_plain({**fields, **given}))
    else:
        _missed(name)


def record_turn(**fields: Any) -> None:
    """Record a model call that `instrument` does not wrap, with the block's names for a turn."""
    if run := _RUN.get():
        run.turns.append(_turn(fields))


@overload
def tool[F: Callable[..., Any]](function: F, *, name: str | None = None) -> F: ...
@overload
def tool[F: Callable[..., Any]](
    function: str | None = None, *, name: str | None = None
) -> Callable[[F], F]: ...
def tool(function: Any = None, *, name: str | None = None) -> Any:
    """Record each call of a sync or async tool. Its exceptions are raised as before."""
    if not callable(function):
        return functools.partial(tool, name=name or function)
    label = name or getattr(function, "__name__", type(function).__name__)

    @contextmanager
    def watch(run: Run, args: Any, kwargs: Fields) -> Iterator[Callable[[Any], None]]:
        # Listed as it starts, so that calls keep their order and an unfinished one is seen.
        call = {"name": label, "arguments": _plain(_by_name(function, args, kwargs))}
        run.tool_calls.append(call)
        started = perf_counter()
        try:
            with _span(f"tool {label}", {"gen_ai.tool.name": label}):
                yield lambda result: call.update(result=_plain(result))
        except BaseException as error:
            call["error"] = _describe(error)
            raise
        finally:
            call["duration_ms"] = _since(started)

    return _wrap(function, watch, inspect.iscoroutinefunction(inspect.unwrap(function)), label)


def instrument() -> list[str]:
    """Record OpenAI, Anthropic and LiteLLM calls, and follow requests into thread pools.

    Imports none of them: one that is not loaded yet is wrapped when it is. Safe to call twice.
    Returns the names of those that are installed.
    """
    if _WrapOnImport not in sys.meta_path:
        sys.meta_path.insert(0, _WrapOnImport)
    for name in _WRAPPED & sys.modules.keys():
        _wrap_module(sys.modules[name])
    libraries = ("openai", "anthropic", "litellm")
    return [name for name in libraries if name in sys.modules or importlib.util.find_spec(name)]


# Wrapping

# Every call of the two SDKs goes through `request`: plain, parsed, streamed, raw or beta.
_SDKS = ("openai._base_client", "anthropic._base_client")
_WRAPPED = {*_SDKS, "litellm", "concurrent.futures.thread", "threading"}
_CHAT_PATHS = ("/chat/completions", "/responses", "/v1/messages")
_PARAMS = ("temperature", "top_p", "max_tokens", "max_completion_tokens", "max_output_tokens")


class _WrapOnImport:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _WRAPPED else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                _wrap_module(module)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def _wrap_module(module: Any) -> None:
    with suppress(Exception):
        if module.__name__ not in _WRAPPED or vars(module).get("_evalake_wrapped"):
            return
        if module.__name__ == "litellm":
            module.completion = _wrap(module.completion, _watch_litellm, False)
            module.acompletion = _wrap(module.acompletion, _watch_litellm, True)
        elif module.__name__ == "concurrent.futures.thread":
            module.ThreadPoolExecutor.submit = _carry_run(module.ThreadPoolExecutor.submit)
        elif module is threading:
            module.Thread.start = _list_thread(module.Thread.start)
        else:
            for client, is_async in ((module.SyncAPIClient, False), (module.AsyncAPIClient, True)):
                client.request = _wrap(client.request, _watch_sdk, is_async)
        module._evalake_wrapped = True


def _wrap(function: Any, watch: Any, is_async: bool, tool_name: str | None = None) -> Any:
    """During a test, call `function` inside `watch`, which gives a callback for the result."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (run := _RUN.get()) is None:
            _missed(tool_name)
            return function(*args, **kwargs)
        with watch(run, args, kwargs) as done:
            done(result := function(*args, **kwargs))
            return result

    @functools.wraps(function)
    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        if (run := _RUN.get()) is None:
            _missed(tool_name)
            return await function(*args, **kwargs)
        with watch(run, args, kwargs) as done:
            done(result := await function(*args, **kwargs))
            return result

    return async_wrapper if is_async else wrapper


def _missed(tool_name: str | None) -> None:
    if tool_name is not None and not _REAL_USER.get():
        _UNRECORDED.update(tool=tool_name, at=perf_counter())


def _carry_run(submit: Any) -> Any:
    @functools.wraps(submit)
    def wrapper(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _RUN.get() is not None:
            return submit(pool, copy_context().run, function, *args, **kwargs)
        if _REAL_USER.get():
            return submit(pool, _for_real_user, function, *args, **kwargs)
        return submit(pool, function, *args, **kwargs)

    return wrapper


def _for_real_user(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    with capture():
        return function(*args, **kwargs)


def _list_thread(start: Any) -> Any:
    """A thread is listed, and not followed: it may go on to work for other requests."""

    @functools.wraps(start)
    def wrapper(thread: threading.Thread) -> Any:
        if run := _RUN.get():
            caller = sys._getframe(1).f_globals
            package = str(caller.get("__name__")).partition(".")[0]
            # Libraries start helpers that never end.
            installed = package == "evalake" or "-packages" in str(caller.get("__file__"))
            if not installed and package not in sys.stdlib_module_names:
                run.threads.append(thread)
        return start(thread)

    return wrapper


def _watch_litellm(run: Run, args: Any, kwargs: Fields) -> Any:
    return _watch_model(run, {**dict(zip(("model", "messages"), args, strict=False)), **kwargs})


def _watch_sdk(run: Run, args: Any, kwargs: Fields) -> Any:
    options = kwargs.get("options") or args[-1]
    is_chat = str(_get(options, "url")).partition("?")[0].endswith(_CHAT_PATHS)
    return _watch_model(run, _get(options, "json_data") if is_chat else None)


@contextmanager
def _watch_model(run: Run, request: Any) -> Iterator[Callable[[Any], None]]:
    # LiteLLM calls the SDKs, and its call must count once.
    if not isinstance(request, dict) or _IN_MODEL_CALL.get():
        yield lambda _: None
        return
    model, started = str(request.get("model", "")), perf_counter()

    def done(response: Any) -> None:
        with suppress(Exception):
            said = request.get("messages") or request.get("input") or []
            system = request.get("system") or request.get("instructions")
            messages: list[Any] = [{"role": "system", "content": system}] if system else []
            messages += [said] if isinstance(said, str) else said
            params = {key: request[key] for key in _PARAMS if key in request}
            turn = _turn({"model": model, "messages_in": messages, "params": params})
            run.turns.append(turn)
            _follow(response, turn, started)

    token = _IN_MODEL_CALL.set(True)
    try:
        with _span(f"chat {model}", {"gen_ai.request.model": model}):
            yield done
    finally:
        _IN_MODEL_CALL.reset(token)


def _follow(response: Any, turn: Fields, started: float) -> None:
    """Fill in the turn from a response, or from a stream as the caller reads it."""

    def absorb[T](data: T) -> T:
        turn["latency_ms"] = _since(started)
        with suppress(Exception):
            _absorb(turn, data)
        return data

    async def follow(chunks: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for chunk in chunks:
            yield absorb(chunk)

    raw = getattr(response, "http_response", None)
    chunks = getattr(response, "_iterator", None)
    if isinstance(chunks, AsyncIterator):
        response._iterator = follow(chunks)
    elif chunks is not None:
        response._iterator = (absorb(chunk) for chunk in chunks)
    else:
        absorb(raw.json() if raw is not None and raw.is_closed else response)


def _absorb(turn: Fields, data: Any) -> None:
    """Add a whole response, or one event of a stream, in any of the providers' shapes."""
    kind = _get(data, "type")
    if kind in ("message_start", "response.completed", "response.incomplete"):
        data = _get(data, "message", "response")
    parts = [*(_get(data, "content", "output") or []), _get(data, "content_block")]
    if kind == "content_block_delta":
        parts.append(_get(data, "delta"))
    for choice in _get(data, "choices") or []:
        if not _get(choice, "index"):
            message = _get(choice, "message", "delta")
            parts += [message, *(_get(c, "function") for c in _get(message, "tool_calls") or [])]
    for part in parts:
        text = _get(part, "text", "content") or ""
        if not isinstance(text, str):
            text = "".join(_get(piece, "text") or "" for piece in text)
        turn["output"] = turn.get("output", "") + _plain(text)
        if _get(part, "name") and _get(part, "type") in (None, "tool_use", "function_call"):
            turn.setdefault("tool_calls", []).append(_plain(_get(part, "name")))
    usage = _get(data, "usage")
    prompt = _get(usage, "prompt_tokens", "input_tokens")
    read = _get(usage, "cache_read_input_tokens")
    written = _get(usage, "cache_creation_input_tokens")
    if prompt is not None and _get(usage, "prompt_tokens") is None:
        prompt += (read or 0) + (written or 0)  # Anthropic counts its cache apart
    details = _get(usage, "prompt_tokens_details", "input_tokens_details")
    known = {
        "model_version": _get(data, "model"),
        "prompt_tokens": prompt,
        "completion_tokens": _get(usage, "completion_tokens", "output_tokens"),
        "cached_tokens": read or _get(details, "cached_tokens"),
        "cache_write_tokens": written or _get(details, "cache_write_tokens"),
    }
    turn.update({key: _plain(value) for key, value in known.items() if value is not None})


@contextmanager
def _span(name: str, attributes: Fields, headers: Fields | None = None) -> Iterator[None]:
    """A span, if the service has loaded OpenTelemetry. It carries nothing that needs redacting."""
    with ExitStack() as stack:
        span = None
        if trace := sys.modules.get("opentelemetry.trace"):
            with suppress(Exception):
                w3c = importlib.import_module("opentelemetry.trace.propagation.tracecontext")
                parent = None
                if headers and "traceparent" in headers:
                    parent = w3c.TraceContextTextMapPropagator().extract(headers)
                span = trace.get_tracer("ninjaeval").start_span(name, parent, attributes=attributes)
                stack.callback(_quietly, span.end)
                stack.enter_context(
                    trace.use_span(span, record_exception=False, set_status_on_exception=False)
                )
        try:
            yield
        except Exception as error:
            if trace and span:
                _quietly(span.set_status, trace.StatusCode.ERROR, type(error).__name__)
            raise


# Values


def _quietly(function: Callable[..., Any], *args: Any) -> None:
    with suppress(Exception):
        function(*args)


def _read_headers(headers: Any) -> dict[str, str]:
    """From a mapping, a framework's own type, or pairs of text or bytes."""
    if headers is not None:
        with suppress(Exception):
            pairs = headers.items() if hasattr(headers, "items") else headers
            return {_text(key).lower(): _text(value).strip() for key, value in pairs if value}
    return {}


def _by_name(function: Any, args: Any, kwargs: Fields) -> Fields:
    with suppress(Exception):
        signature, named = inspect.signature(function, annotation_format=Format.FORWARDREF), {}
        for key, value in signature.bind_partial(*args, **kwargs).arguments.items():
            if signature.parameters[key].kind is inspect.Parameter.VAR_KEYWORD:
                named.update(value)
            elif key not in ("self", "cls"):
                named[key] = value
        return named
    return kwargs


def _turn(fields: Fields) -> Fields:
    turn: Fields = _plain(fields)
    said = turn.get("messages_in") or []
    turn["messages_in"] = [
        {
            "role": str(_get(message, "role", "type") or "user"),
            "content": message if isinstance(message, str) else _get(message, "content", "output"),
        }
        for message in (said if isinstance(said, list) else [said])[-MAX_TURN_MESSAGES:]
    ]
    return turn


def _get(value: Any, *names: str) -> Any:
    """The first of these keys or attributes that is set."""
    for name in names:
        found = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
        if found is not None:
            return found
    return None


def _plain(value: Any, depth: int = 0) -> Any:
    """A copy that any JSON encoder accepts. What JSON has no form for becomes text."""
    try:
        if value is None or type(value) in (bool, int):
            return value
        if isinstance(value, str):
            return value.encode("utf-8", "replace").decode()
        if depth > 50:
            raise RecursionError
        if isinstance(value, int | float) and value - value == 0:  # not NaN or infinite
            return value + 0
        if hasattr(value, "model_dump"):
            value = value.model_dump()
        elif hasattr(value, "__dataclass_fields__"):
            value = {name: getattr(value, name) for name in value.__dataclass_fields__}
        if isinstance(value, dict):
            return {_text(_plain(k)): _plain(item, depth + 1) for k, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return [_plain(item, depth + 1) for item in value]
        return _plain(str(value))
    except Exception as error:
        # A value that contains itself is given up whole: going on would never end.
        if isinstance(error, RecursionError) and depth > 1:
            raise
        return f"<{type(value).__name__}>"


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _describe(error: Any) -> str:
    return _text(_plain(error)) or type(error).__name__


def _since(started: float) -> int:
    return round((perf_counter() - started) * 1000)
