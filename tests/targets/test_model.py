import pytest

from evalake.errors import InputError, Stopped
from evalake.models.spec import ModelSpec
from evalake.records import Case
from tests.support.service import Service, anthropic_reply, error_reply, in_turn, openai_reply

TOOLS = [{"type": "function", "function": {"name": name}} for name in ("get_order", "refund")]
PRICE = {"input": 1, "output": 2}


def local(service, **settings):
    return {"model": "openai/local", "base_url": service.url, **settings}


def echo(request):
    return openai_reply(f"re: {request.prompt}")


def test_one_reply_with_its_usage(make, ask):
    with Service(echo) as service:
        variant = make(local(service, system="You serve {{shop}}.", prompt="Q: {{q}}", price=PRICE))
        transcript = ask(variant, q="Where?", shop="Acme")

    assert [m["content"] for m in service.requests[0].json["messages"]] == [
        "You serve Acme.",
        "Q: Where?",
    ]
    assert (transcript.output, transcript.tool_calls) == ("re: Q: Where?", [])
    assert (transcript.input_tokens, transcript.output_tokens) == (10, 5)
    assert transcript.cost_usd == pytest.approx(20e-6)
    assert transcript.sandbox and transcript.latency_ms > 0


def test_braces_in_data_reach_the_target_unchanged(make, ask):
    text = "My mail says Dear {{first_name}} and {#42 ${HOME}"
    with Service(echo) as service:
        ask(make(local(service, prompt="{{q}} ${HOME}")), q=text, first_name="Ada")

    assert service.requests[0].prompt == text + " ${HOME}"


def test_case_fields_win_over_the_environments_variables(make, ask):
    with Service(echo) as service:
        variant = make(local(service, prompt="{{a}} {{b}}"), variables={"a": "env", "b": "env"})
        assert ask(variant, A="case").output == "re: case env"


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"order": 7}, ['{"order": 7}']),
        (42, ["42"]),
        ([{"role": r, "content": r} for r in ("user", "assistant", "user")],
         ["user", "assistant", "user"]),
    ],
)  # fmt: skip
def test_an_input_may_be_json_or_a_chat(make, ask, given, sent):
    with Service(echo) as service:
        ask(make(local(service)), input=given)

    assert [m["content"] for m in service.requests[0].json["messages"]] == sent


def test_a_recorded_conversation_is_replayed_without_its_answers(make, ask):
    said = [("user", "a"), ("assistant", "old"), ("user", "b"), ("assistant", "old")]
    with Service(echo) as service:
        transcript = ask(
            make(local(service)), messages=[{"role": r, "content": c} for r, c in said]
        )

    assert transcript.replies == ["re: a", "re: b"]


@pytest.mark.parametrize(
    ("settings", "fields", "message"),
    [
        ({"prompt": "{{questoin}}"}, {"question": "?"}, 'prompt: unknown variable.*"question"'),
        ({}, {"question": "?"}, 'line 2, case "c".*no "input".*{{question}}'),
        ({"prompt": "{{order.id}}"}, {"order": {}}, "no value for {{order.id}}"),
        ({}, {"input": "?", "customer": {"goal": "x"}}, "customer_model"),
        ({}, {"input": "?", "customer": {"goal": "x", "max_messages": 11}}, "max_messages"),
    ],
)
def test_bad_cases_are_refused_before_any_call(make, settings, fields, message):
    variant = make({"model": "openai/gpt-4o-mini", **settings})
    with pytest.raises(InputError, match=message):
        variant.check([Case(id="c", fields=fields, place="cases.csv, line 2")], calls=False)


@pytest.mark.parametrize(
    ("provider", "reply"), [("openai", openai_reply), ("anthropic", anthropic_reply)]
)
def test_parallel_tool_calls_are_answered_from_the_case(make, ask, provider, reply):
    calls = [("get_order", {"id": "B7"}), ("refund", {"id": "B7"})]
    with Service(in_turn(reply(tool_calls=calls), reply("Too late."))) as service:
        settings = local(service, model=f"{provider}/local", tools=TOOLS)
        transcript = ask(
            make(settings, tool_error_pattern="^Error"),
            input="Refund B7",
            tool_results={"get_order": {"status": "sent"}, "refund": "Error: already sent"},
        )

    assert [(c.name, c.arguments, c.result, c.error) for c in transcript.tool_calls] == [
        ("get_order", {"id": "B7"}, {"status": "sent"}, None),
        ("refund", {"id": "B7"}, None, "Error: already sent"),
    ]
    assert b"already sent" in service.requests[1].body
    assert (transcript.output, transcript.input_tokens, len(transcript.turns)) == (
        "Too late.",
        20,
        2,
    )


def test_a_call_with_no_result_is_the_tests_problem(make, ask):
    with Service(lambda _: openai_reply(tool_calls=[("refund", {})])) as service:
        transcript = ask(
            make(local(service, tools=TOOLS)), input="?", tool_results={"get_order": 1}
        )

    assert transcript.test_problem and '"refund"' in transcript.error
    assert [call.name for call in transcript.tool_calls] == ["refund"]
    assert len(transcript.calls) == 1


def test_a_model_that_never_stops_calling_tools_meets_the_step_limit(make, ask):
    with Service(lambda _: openai_reply(tool_calls=[("refund", {})])) as service:
        variant = make(local(service, tools=TOOLS, max_steps=3))
        transcript = ask(variant, input="?", tool_results={"refund": "ok"})

    assert len(service.requests) == 3
    assert "3 steps" in transcript.error and not transcript.test_problem


def test_a_failed_follow_up_keeps_what_was_paid_for(make, ask):
    with Service(in_turn(openai_reply("One."), error_reply(400, "Too long."))) as service:
        transcript = ask(make(local(service)), input="a", follow_ups=["b", "c"])

    assert "Too long." in transcript.error and transcript.output is None
    assert len(transcript.calls) == 1


def customer_talk(make, ask, *lines, max_messages=5):
    played = in_turn(*(openai_reply(line) for line in lines))
    with Service(echo) as bot, Service(played) as customer:
        model = ModelSpec(model="openai/player", base_url=customer.url)
        variant = make(local(bot, system="Hidden rules."), customer_model=model)
        brief = {"goal": "cancel order W1", "knows": "zip 78784", "max_messages": max_messages}
        return ask(variant, input="Cancel it", customer=brief), customer.requests


def test_the_simulated_customer_is_marked_and_counted_apart(make, ask):
    transcript, requests = customer_talk(make, ask, "My zip is 78784", "[DONE]")

    users = [(m.content, m.simulated) for m in transcript.messages if m.role == "user"]
    assert users == [("Cancel it", False), ("My zip is 78784", True)]
    assert [call.role for call in transcript.calls] == ["target", "customer"] * 2
    assert (transcript.input_tokens, transcript.output) == (20, "re: My zip is 78784")
    assert b"cancel order W1" in requests[0].body and b"Hidden rules" not in requests[0].body


@pytest.mark.parametrize(
    ("lines", "replies"),
    [(["More"], 3), (["[STUCK]"], 1), (["DONE."], 1), (["Yes, do it. [DONE]"], 2), (["Done."], 3)],
)
def test_the_simulated_customer_stops(make, ask, lines, replies):
    transcript, _ = customer_talk(make, ask, *lines, max_messages=3)

    assert len(transcript.replies) == replies and transcript.error is None


@pytest.mark.parametrize(
    ("line", "said", "gave_up"),
    [
        ({"from": "customer", "text": "78784"}, ["78784"], False),
        ('```json\n{"message": "78784", "done": false}\n```', ["78784"], False),
        ({"message": "", "done": True}, [], False),
        ({"text": "[STUCK]"}, [], True),
        ({"zip": "78784"}, ['{"zip": "78784"}'], False),
        ("It was stuck, thanks. [DONE]", ["It was stuck, thanks."], False),
    ],
)
def test_what_the_simulated_customer_says(make, ask, line, said, gave_up):
    transcript, _ = customer_talk(make, ask, line, "[DONE]")

    assert [m.content for m in transcript.messages if m.simulated] == said
    assert transcript.error is None and ("gave up" in str(transcript.notes)) is gave_up


def test_a_customer_column_of_data_is_not_a_simulated_customer(make, ask):
    with Service(echo) as service:
        variant = make(local(service, prompt="{{customer.name}}"))
        assert ask(variant, customer={"name": "Ada"}).replies == ["re: Ada"]


def test_an_estimate_counts_the_most_that_a_conversation_may_take(make):
    player = ModelSpec(model="openai/unpriced")
    variant = make({"model": "openai/x", "price": PRICE}, customer_model=player)

    scripted = variant.estimate(Case(id="a", fields={"input": "x" * 400, "follow_ups": [""]}))
    played = variant.estimate(Case(id="b", fields={"input": "x", "customer": {"goal": "y"}}))

    assert (scripted.calls, scripted.cost_usd) == (2, pytest.approx(2 * 700e-6))
    assert (played.calls, played.cost_usd) == (9, None)


def test_an_unpriced_customer_is_never_called_under_a_cost_limit(make, ask_all):
    with Service(echo) as service, pytest.raises(Stopped, match="price of openai/unpriced"):
        player = ModelSpec(model="openai/unpriced", base_url=service.url)
        variant = make(local(service) | {"price": PRICE}, customer_model=player)
        ask_all(variant, [{"input": "Hi", "customer": {"goal": "y"}}], max_cost=1)

    assert len(service.requests) == 1


def test_a_masked_answer_says_so_for_the_rules_that_grade_it(make, ask):
    with Service(echo) as service:
        transcript = ask(make(local(service, api_key="hunter2")), input="hunter2")

    assert (transcript.output, transcript.masks) == (
        "re: [redacted api_key]",
        ["[redacted api_key]"],
    )
