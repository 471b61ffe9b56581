"""The editors of an evaluation's variants, graders, gate and text."""

from typing import Any

import streamlit as st

from evalake.api.setup import describe_secret, key_place
from evalake.dashboards import context, links, widgets
from evalake.dashboards.views.evaluations.edits import Form
from evalake.errors import KeyPath
from evalake.evaluations.editing.paths import GRADER_KEYS
from evalake.evaluations.editing.text import to_yaml
from evalake.evaluations.editing.values import value_at, with_value
from evalake.evaluations.gate_spec import GateSpec
from evalake.graders.language import FORMS
from evalake.parsing.settings import build
from evalake.parsing.yaml import load_yaml, plain

_HIDDEN = "Settings can hold keys, so a dashboard that other machines can reach does not show them."


def file(form: Form) -> None:
    if context.read_only():
        return widgets.empty("Not shown here", _HIDDEN)
    saved = form.opened.text.replace("\r\n", "\n")

    def put(text: str) -> None:
        form.edit.text = None if text == saved else text

    elsewhere = form.changed and form.edit.text is None
    widgets.text(
        "Save or discard your other changes to edit the text."
        if elsewhere
        else "The file as it is. Here, and only here, ${NAME} reads the environment.",
        muted=True,
    )
    text = saved if form.edit.text is None else form.edit.text
    keywords = form.field("file", put)
    keywords["disabled"] = elsewhere
    st.text_area("File", text, height=480, label_visibility="collapsed", **keywords)
    return None


def variants(form: Form) -> None:
    if context.read_only():
        return widgets.empty("Not shown here", _HIDDEN)
    names = list(form.get(("variants",), {}))
    if not names:
        hint = "It names one model at its top, or grades recorded messages. See the File tab."
        return widgets.empty("This file has no list of variants", hint)
    production = form.get(("production",))
    name = next((each for each in names if each == links.param("variant")), names[0])
    with st.container(horizontal=True, vertical_alignment="center"):
        options = [(each, each + " · production" * (each == production), None) for each in names]
        widgets.draw("shell", "choices", "variant", options, name)
        st.button("Copy variant", on_click=_copy, args=[form, name, names], disabled=form.locked)
        is_needed = len(names) == 1 or name == production
        st.button("Remove", on_click=_remove, args=[form, name], disabled=form.locked or is_needed)
    left, right = st.columns([2, 3], gap="medium")
    with left:
        _target(form, name)
    with right:
        saved = form.opened.prompts.get(name, form.get(("variants", name, "system"), ""))

        def put(text: str) -> None:
            form.edit.prompts[name] = text
            if text == saved:
                del form.edit.prompts[name]

        file = form.get(("variants", name, "system_file"))
        shown = widgets.label(f"System prompt ({file})" if file else "System prompt")
        prompt = form.edit.prompts.get(name, saved)
        st.text_area(shown, prompt, height=340, **form.field(f"prompt/{name}", put))
    return None


def _target(form: Form, name: str) -> None:
    at = ("variants", name)

    def text(shown: str, *keys: str, short: KeyPath | None = None, hint: str | None = None) -> None:
        place = short if short and isinstance(form.get(short), str) else (*at, *keys)
        value = str(form.get(place, ""))
        st.text_input(shown, value, placeholder=hint, **form.setting(place, str.strip))

    if form.get((*at, "recorded")) or form.get((*at, "python")):
        called = form.get((*at, "python"))
        widgets.heading("Python function" if called else "Recorded answers")
        widgets.text(called or form.get((*at, "recorded")))
        return widgets.text("Change it on the File tab.", muted=True)
    if form.get((*at, "endpoint")):
        text("Endpoint URL", "endpoint", "url", short=(*at, "endpoint"))
        text("Reply field", "endpoint", "reply_path", hint="The format's own")
        text("Version", "version", hint="Sent with each request")
    else:
        text("Model", "model", short=at)
        text("Base URL", "base_url", hint="The provider's own")
        params = form.get((*at, "params"))
        st.text_input(
            "Parameters",
            to_yaml(params, inline=True) if params else "",
            placeholder="{temperature: 0}",
            **form.setting((*at, "params"), lambda typed: plain(load_yaml(typed, "Parameters"))),
        )
    _secret(form, "API key", key_place(form.opened, name))
    for owner in ((*at, "headers"), (*at, "endpoint", "headers")):
        for header in form.get(owner, {}):
            _secret(form, f"Header {header}", (*owner, header))
    return None


def _secret(form: Form, shown: str, at: KeyPath) -> None:
    """Write-only: the field never shows what is saved."""

    def put(secret: str) -> None:
        form.edit.secrets[at] = secret
        if not secret.strip():
            del form.edit.secrets[at]

    state = (
        "Entered, and not yet saved" if at in form.edit.secrets else describe_secret(form.get(at))
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        keywords = form.field(f"secret/{at}", put)
        keywords.update(type="password", autocomplete="off")
        st.text_input(widgets.label(shown), placeholder=state, **keywords)
        if form.get(at):
            st.button(
                "Clear", f"clear-{at}", on_click=form.set, args=[at, None], disabled=form.locked
            )


def _copy(form: Form, name: str, names: list[str]) -> None:
    new = next(f"v{n}" for n in range(len(names) + 1, 2 * len(names) + 2) if f"v{n}" not in names)
    copy = form.get(("variants", name))
    if value_at(copy, ("system_file",)):  # else editing its prompt would change both
        prompt = form.edit.prompts.get(name, form.opened.prompts[name])
        copy = with_value(with_value(copy, ("system_file",), None), ("system",), prompt)
    form.set(("variants", new), copy)
    if not form.get(("production",)) and len(names) == 1:
        form.set(("production",), name)
    links.update(variant=new)


def _remove(form: Form, name: str) -> None:
    form.set(("variants", name), None)
    form.edit.prompts.pop(name, None)
    for at in [at for at in form.edit.secrets if at[:2] == ("variants", name)]:
        del form.edit.secrets[at]
    form.refresh()


def graders(form: Form) -> None:
    if context.read_only():
        return widgets.empty("Not shown here", _HIDDEN)
    key = next((key for key in GRADER_KEYS if value_at(form.opened.settings, (key,))), "graders")
    listed = form.get((key,), [])
    listed = listed if isinstance(listed, list) else [listed]
    lines = [_line(grader) for grader in listed]

    def read(text: str) -> list[Any] | None:
        known = dict(zip(lines, listed, strict=True))
        typed = filter(None, map(str.strip, text.split("\n")))
        return [known[line] if line in known else _grader(line) for line in typed] or None

    left, right = st.columns([3, 2], gap="medium")
    with left:
        shown = "Graders of every case, one a line: a check, or settings in braces"
        hint = 'not: "guaranteed"\n{type: llm-judge, criteria: Polite and correct.}'
        st.text_area(shown, "\n".join(lines), 220, placeholder=hint, **form.setting((key,), read))
        at = ("judge",) if isinstance(form.get(("judge",), ""), str) else ("judge", "model")
        hint = "Such as anthropic/claude-sonnet-4-6"
        st.text_input("Judge", form.get(at, ""), placeholder=hint, **form.setting(at, str.strip))
        if form.get(("judge",)):
            _secret(form, "The judge's API key", ("judge", "api_key"))
    with right:
        widgets.draw("evaluations", "forms", FORMS)
    return None


def _line(grader: Any) -> str:
    is_line = isinstance(grader, str) and "\n" not in grader
    return grader.strip() if is_line else to_yaml(grader, inline=True)


def _grader(line: str) -> Any:
    return plain(load_yaml(line, "Graders")) if line.startswith("{") else line


def gate(form: Form) -> None:
    spec = build(GateSpec, form.get(("gate",), {}))

    def share(shown: str, value: float | None, *keys: str, hint: str = "No rule") -> None:
        off = 0 if keys == ("min_score",) else None  # left out, it has a default
        keywords = form.setting(("gate", *keys), lambda n: off if n is None else round(n / 100, 6))
        # Only a field that starts empty can be emptied, so its value is given through its state.
        st.session_state[keywords["key"]] = None if value is None else round(value * 100, 4)
        st.number_input(shown, 0.0, 100.0, None, 5.0, "%g", placeholder=hint, **keywords)

    def count(shown: str, key: str) -> None:
        st.number_input(shown, 0, None, getattr(spec, key), **form.setting(("gate", key)))

    def tags(text: str) -> list[str]:
        return [tag.strip() for tag in text.split(",") if tag.strip()]

    rules, by_tag, stages = st.columns([2, 1, 1], gap="medium")
    with rules:
        widgets.heading("Release rules", "A change is blocked when one is broken")
        left, right = st.columns(2)
        with left:
            share("Lowest mean score (%)", spec.min_score, "min_score")
            count("Regressions allowed", "max_regressions")
        with right:
            share("Lowest pass rate (%)", spec.min_pass_rate, "min_pass_rate")
            count("Errored cases allowed", "max_errored")
        keywords = form.setting(("gate", "must_pass_tags"), tags)
        st.text_input("Tags that must always pass", ", ".join(spec.must_pass_tags), **keywords)
        shown = "Re-run suspects, to tell a regression from noise"
        st.toggle(shown, spec.confirm, **form.setting(("gate", "confirm")))
    used = sorted({tag for case in form.opened.cases for tag in case.tags})
    for column, key, title in ((by_tag, "tags", "Rules by tag"), (stages, "stages", "Stages")):
        with column:
            widgets.heading(title)
            for name, rule in getattr(spec, key).items():
                with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall"):
                    shown = widgets.label(f"{name}: pass rate (%)")
                    share(shown, rule.min_pass_rate, key, name, "min_pass_rate")
                    st.button(
                        "✕",
                        f"remove-{key}-{name}",
                        on_click=form.set,
                        args=[("gate", key, name), None],
                        disabled=form.locked,
                    )
            _add_rule(form, key, [tag for tag in used if tag not in getattr(spec, key)])


def _add_rule(form: Form, key: str, tags: list[str]) -> None:
    def put(tag: str) -> None:
        form.set(("gate", key, tag), {"min_pass_rate": 0.9 if key == "tags" else 0.8})
        form.refresh()

    shown = "Add a rule" if key == "tags" else "Add a quick test of one tag"
    st.selectbox(shown, tags, None, placeholder="Choose a tag", **form.field(f"add/{key}", put))
