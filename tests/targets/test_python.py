import json
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from evalake import recorder
from evalake.errors import InputError, Stopped
from evalake.graders.tools import ToolNotCalled
from evalake.records import Case, Context


@pytest.fixture
def bot(make, tmp_path):
    def bot(source, **settings):
        (tmp_path / "bot.py").write_text(dedent(source))
        return make({"python": "bot.py:reply", **settings})

    return bot


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("def reply(text): return text.upper()", "HI"),
        ("def reply(text: NeverImported): return text", "Hi"),
        ("async def reply(text): return {'output': text}", "Hi"),
        ("def reply(*args, **kwargs): return {'reply': [args, kwargs]}", '[["Hi"], {}]'),
        ("def reply(text): yield from text", "Hi"),
        ("async def reply(text): yield text", "Hi"),
        ("def reply(text): return {'intent': 'greet'}", '{"intent": "greet"}'),
        ("def reply(text, model='mine'): return model", "mine"),
        ("def reply(text): return 'a\\ud83d'", "a\ufffd"),
        ("class Bot:\n async def __call__(self, text): return ''\nreply = Bot()", ""),
    ],
)
def test_ways_to_answer(bot, ask, source, output):
    transcript = ask(bot(source))

    assert (transcript.output, transcript.error) == (output, None)
    assert transcript.tool_calls is None and transcript.calls == []


def test_a_function_gets_what_it_names(bot, ask):
    variant = bot(
        """
        def reply(message, history, system_prompt, *, model, version, params, case):
            return [message, len(history), system_prompt, model, version, params, case.pop("shop")]
        """,
        system="S", model="m", version="v2", params={"k": 1},
    )  # fmt: skip

    transcript = ask(variant, input={"order": 7}, follow_ups=["b"], shop="Acme")

    assert list(map(json.loads, transcript.replies)) == [
        [{"order": 7}, 0, "S", "m", "v2", {"k": 1}, "Acme"],
        ["b", 2, "S", "m", "v2", {"k": 1}, "Acme"],
    ]


def test_a_parameter_that_cannot_be_filled_is_refused(bot, ask):
    with pytest.raises(InputError, match='Did you mean "history"'):
        ask(bot("def reply(message, histroy): ..."))


def test_a_dict_reports_tools_contexts_and_usage(bot, ask):
    source = """
        from datetime import date
        def reply(message):
            return {
                "reply": "Booked.",
                "tool_calls": [{"name": "book", "input": {"day": date(2027, 1, 4)}, "output": 1}],
                "contexts": ["Open daily."],
                "usage": {"input_tokens": 100, "output_tokens": 10},
            }
    """

    transcript = ask(bot(source, price={"input": 1, "output": 10}))

    assert transcript.tool_calls[0].arguments == {"day": "2027-01-04"}
    assert transcript.contexts == [Context("doc-1", "Open daily.")]
    assert transcript.cost_usd == pytest.approx(200e-6)


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (bot.py, line 2)"),
        ("sys.exit(3)", "SystemExit: 3"),
        ("raise asyncio.CancelledError", "CancelledError"),
        ("raise TimeoutError('its own')", "its own"),
        ("return None", "returned nothing"),
        ("return object()", "Return the reply as text"),
        ("return {'tool_calls': []}", 'no "reply"'),
        ("return {'reply': 'x', 'error': 'Out of stock'}", "Out of stock"),
    ],
)
def test_a_crash_errors_its_trial(bot, ask, kind, body, message):
    assert message in ask(bot(f"import asyncio, sys\n{kind} reply(text): {body}")).error


def test_sync_functions_run_at_the_same_time_and_are_recorded_apart(bot, ask_all):
    source = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        from evalake import recorder

        together, pool = threading.Barrier(8, timeout=20), ThreadPoolExecutor(2)

        @recorder.tool
        def look_up(order): return order

        def reply(message):
            together.wait()
            return pool.submit(look_up, message).result()
    """

    transcripts = ask_all(bot(source), [{"input": str(n)} for n in range(8)])

    assert [[c.arguments for c in t.tool_calls] for t in transcripts] == [
        [{"order": str(n)}] for n in range(8)
    ]


def test_a_copy_of_the_recorder_records_too_even_through_a_crash(bot, ask, tmp_path):
    shutil.copy(recorder.__file__, tmp_path / "copied_recorder.py")
    variant = bot("""
        from copied_recorder import record_contexts, tool

        @tool
        def refund(): return "ok"

        def reply(message):
            if message == "refund":
                record_contexts(["Policy."])
                raise ValueError(refund())
            return "Hello."
    """)

    crashed = ask(variant, input="refund")

    assert crashed.error and [call.name for call in crashed.tool_calls] == ["refund"]
    assert crashed.contexts == [Context("doc-1", "Policy.")]
    assert ask(variant).tool_calls == []


def test_an_async_hang_times_out(bot, ask_all):
    variant = bot("import asyncio\nasync def reply(text): await asyncio.Event().wait()")

    assert "within 0.05 seconds" in ask_all(variant, [{"input": ""}], timeout_s=0.05)[0].error


def test_a_sync_hang_times_out_and_does_not_block_exit(tmp_path):
    (tmp_path / "bot.py").write_text("import threading\ndef reply(text): threading.Event().wait()")
    program = """
        import asyncio, pathlib, sys
        from evalake.models.session import Session
        from evalake.models.spec import Limits
        from evalake.records import Case
        from evalake.targets.spec import TargetContext, VariantSpec
        from evalake.targets.variant import build_variant

        bot = build_variant("v", VariantSpec(python="bot.py:reply"), TargetContext(pathlib.Path()))
        case = Case(id="c", fields={"input": "Hi"})
        bot.check([case])
        print(asyncio.run(bot.answer(case, 0, Session(Limits(timeout_s=0.05)))).error)
        print({"httpx", "aiohttp", "openai", "anthropic", "litellm"} & sys.modules.keys())
    """

    printed = subprocess.check_output(
        [sys.executable, "-c", dedent(program)], cwd=tmp_path, text=True, timeout=60
    )

    assert printed.splitlines() == ["bot.py:reply gave no answer within 0.05 seconds", "set()"]


def test_a_dry_check_runs_none_of_the_users_code(bot):
    variant = bot("raise RuntimeError('imported')\ndef reply(text): ...")
    cases = [Case(id="c", fields={"input": "Hi"})]

    variant.check(cases, calls=False)
    with pytest.raises(InputError, match="imported"):
        variant.check(cases)


@pytest.mark.parametrize(("parameters", "same"), [("text", True), ("text, case", False)])
def test_other_fields_are_part_of_the_request_only_when_it_can_read_them(bot, parameters, same):
    variant = bot(f"def reply({parameters}): ...")
    a, b = (Case(id="c", fields={"input": "Hi", "shop": shop}) for shop in "ab")

    assert (variant.request_hash(a) == variant.request_hash(b)) == same


def test_what_a_function_reports_counts_toward_the_budget(bot, ask_all, tmp_path):
    variant = bot(f"""
        def reply(text):
            with open({str(tmp_path / "calls")!r}, "a") as calls:
                calls.write("x")
            return {{"reply": text, "usage": {{"cost_usd": 1}}}}
    """)

    with pytest.raises(Stopped):
        ask_all(variant, [{"input": "Hi"}] * 20, max_cost=3)

    assert len((tmp_path / "calls").read_text()) <= 3


THREADED = """
    from concurrent.futures import ThreadPoolExecutor
    from threading import Thread
    from evalake.recorder import record_tool_call, tool

    @tool
    def cancel_order(): ...

    def by_hand(work):
        thread = Thread(target=work)
        thread.start()
        thread.join()

    def reply(text):
        %s
        return "Done."
"""


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("def reply(text): return 'Done.'", "errored"),
        (THREADED % "by_hand(cancel_order)", "errored"),
        (THREADED % "by_hand(lambda: record_tool_call('cancel_order'))", "errored"),
        (THREADED % "ThreadPoolExecutor().submit(cancel_order).result()", "failed"),
        (THREADED % "by_hand(str)", "passed"),
    ],
    ids=["no recorder", "thread", "thread, recorded by hand", "pool", "no call"],
)
def test_never_calls_does_not_pass_on_tools_that_ran_unseen(bot, ask, source, status):
    never = ToolNotCalled(expected=["cancel_order"])

    assert never.grade(Case(id="c", fields={}), ask(bot(source))).status == status


def test_an_annotation_that_cannot_be_evaluated_is_named(bot):
    with pytest.raises(InputError, match=r"annotations.*TypeError.*bot\.py, line 1"):
        bot("def reply(text: 'Text' | None): return text").check([], calls=True)


def test_a_syntax_warning_is_given_once_and_names_its_file(bot, ask):
    with pytest.warns(SyntaxWarning) as warned:
        assert ask(bot(r"def reply(text): return '\d'")).output == r"\d"

    assert [Path(each.filename).name for each in warned] == ["bot.py"]


POOL = """
    from concurrent.futures import ProcessPoolExecutor

    def shout(text): return text.upper()

    def reply(text):
        with ProcessPoolExecutor(1) as pool:
            return pool.submit(shout, text).result()
"""


def test_a_process_pool_needs_its_function_named_by_module(bot, ask):
    assert 'name it as "bot:reply"' in ask(bot(POOL)).error
    assert ask(bot(POOL, python="bot:reply")).output == "HI"
