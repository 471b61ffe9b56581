"""The fields of a connection, and trying it with one message."""

from typing import Any

import streamlit as st
from msgspec.structs import replace

from evalake.api.probe import DEFAULT_MESSAGE, Probe
from evalake.api.setup import Connection, try_connection
from evalake.dashboards import context, widgets
from evalake.parsing.text import as_text
from evalake.targets.paths import at_path, likely_reply_paths

TARGETS = {"endpoint": "My endpoint", "model": "A model and prompt", "python": "A Python function"}
FORMATS = {
    "default": 'Default: {"message"} in, {"reply"} out',
    "openai": "OpenAI-compatible chat",
    "custom": "Custom JSON",
}
KEYS = ("None", "API key", "Custom header", "Environment variable")
BODY = '{"question": "{{message}}"}'
MAX_FIELDS = 12


def product(old: Connection) -> Connection:
    target = st.segmented_control(
        "What to test",
        list(TARGETS),
        default=old.target,
        required=True,
        format_func=TARGETS.__getitem__,
        key="target",
        label_visibility="collapsed",
    )
    if target != old.target:
        old = Connection(target=target, system=old.system)  # type: ignore[arg-type]
    new = Connection(target=old.target)
    if target == "python":
        new.function = _text("Function", old, "function", "bot.py:reply")
    elif target == "model":
        new = _model(old, "model")
    else:
        new.url = _text("URL", old, "url", "http://127.0.0.1:8000/chat")
        formats: list[Any] = list(FORMATS)
        index = formats.index(old.format)
        new.format = st.selectbox("Request format", formats, index, FORMATS.__getitem__, "format")
        if new.format == "custom":
            new.body = st.text_area("Request body", old.body or BODY, 68, key="mono-body") or ""
        elif new.format == "openai":
            new.model = _text("Model name to send", old, "model", "Optional")
        new.reply_path = old.reply_path if new.format == old.format else ""
        new = _key(old, new, "endpoint")
    hint = "You are a support agent for…" if target == "model" else "Optional: passed to your code"
    new.system = st.text_area("System prompt", old.system, 90, key="system", placeholder=hint) or ""
    if target != "model":
        shown = "It runs on test data, so tests may repeat actions such as refunds"
        new.sandbox = st.checkbox(shown, old.sandbox, key="sandbox")
    return new


def judge(old: Connection) -> Connection:
    return _model(old, "judge")


def _model(old: Connection, prefix: str) -> Connection:
    new = Connection(target="model")
    left, right = st.columns(2)
    with left:
        new.model = _text("Model", old, "model", "openai/gpt-4o-mini", prefix)
    with right:
        new.url = _text("Base URL", old, "url", "The provider's own", prefix)
    return _key(old, new, prefix)


def _key(old: Connection, new: Connection, prefix: str) -> Connection:
    chosen = 2 if old.header else 3 if old.key_variable else 1 if old.secret else 0
    usual = "The provider's usual variable" if new.target == "model" else "None"
    left, right = st.columns(2)
    way = left.selectbox(
        "Authentication", KEYS, chosen, lambda k: k.replace("None", usual), f"{prefix}-auth"
    )
    with right:
        if way == "Environment variable":
            new.key_variable = _text("Variable's name", old, "key_variable", "SHOP_KEY", prefix)
        elif way == "Custom header":
            new.header = _text("Header name", old, "header", "X-API-Key", prefix)
    if way in ("API key", "Custom header"):
        # A key is never sent back to the browser, and never follows a changed address.
        kept = old.secret if (old.url, old.model) == (new.url, new.model) else ""
        typed = (right if way == "API key" else st.container()).text_input(
            "Key",
            type="password",
            autocomplete="off",
            placeholder="Entered" if kept else "Kept outside the workspace",
            key=f"{prefix}-secret",
        )
        new.secret = typed or kept
    return new


def _text(shown: str, old: Connection, name: str, hint: str, prefix: str = "") -> str:
    value: str = getattr(old, name)
    return st.text_input(shown, value, placeholder=hint, key=f"{prefix}-{name}")


def trial(connection: Connection, probe: Probe | None) -> Probe | None:
    """The newest try. Picking the reply's field sets it on the connection."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        message = st.text_input("Message", DEFAULT_MESSAGE, key="message")
        asked = st.button("Try it", icon=":material/send:")
    with st.container(), widgets.errors():
        if asked:
            probe = None
            with st.spinner("Waiting for the reply…"):
                probe = try_connection(connection, message, workspace=context.writable_workspace())
        if probe is None:
            return None
        answer = st.container()
        if probe.likely_reply_paths and (probe.error or connection.reply_path or probe.ignored):
            probe = _pick_reply(connection, probe)
        with answer:
            widgets.draw("setup", "probe", probe)
    return probe


def _pick_reply(connection: Connection, probe: Probe) -> Probe:
    paths = likely_reply_paths(probe.raw, MAX_FIELDS)
    picked = st.radio(
        "Which field holds the reply?",
        paths,
        paths.index(connection.reply_path) if connection.reply_path in paths else None,
        widgets.label,
        key="reply-path",
        captions=[widgets.label(as_text(at_path(probe.raw, path))[:90]) for path in paths],
    )
    if picked is None or picked == connection.reply_path:
        return probe
    connection.reply_path = picked
    return replace(probe, reply=as_text(at_path(probe.raw, picked)), error=None, ignored=[])
