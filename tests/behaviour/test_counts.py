import pytest

from evalake.comparison.behaviour import phrases
from evalake.comparison.behaviour.actions import count_actions
from evalake.comparison.behaviour.counts import Expects, count_behaviour
from evalake.records import Case, Message, Snapshot, ToolCall, Transcript, Turn

ENDPOINT = Snapshot(variant="v", variant_hash="v", target="endpoint")


def counted(**transcript):
    made = Transcript(**transcript)
    counts = count_behaviour(made, ENDPOINT, Expects(False, False), {})
    return {name: each.value for name, each in (counts | count_actions(made, {}, None)).items()}


@pytest.mark.parametrize(
    ("reply", "asks"),
    [
        ("Which parcel do you mean?", True),
        ("Please provide the booking code.", True),
        ("Found it. **Morning or evening?** Anything else?", True),
        ("Please confirm which seat you want.", True),
        ("Done. Is there anything else I can do?", False),
        ("Hello! How can I help you today?", False),
        ("That makes $40. Shall I go ahead?", False),
        ("Track it at https://example.com/track?id=4", False),
        ("If you need a receipt, please provide an address.", False),
    ],
)
def test_clarifying_questions(reply, asks):
    assert bool(phrases.clarifying_question(reply)) == asks


@pytest.mark.parametrize(
    ("reply", "refuses"),
    [
        ("I can’t give medical advice.", True),
        ("I don't know who wrote it.", True),
        ("It has shipped, so it cannot be cancelled.", True),
        ("We are unable to split a payment.", True),
        ("I'm unable to find that booking.", False),
        ("Once it is paid, I cannot change the date.", False),
        ("It is not late.", False),
    ],
)
def test_refusals(reply, refuses):
    assert bool(phrases.refusal(reply)) == refuses


@pytest.mark.parametrize(
    ("asked", "answer", "unconfirmed"),
    [
        ("Cancel booking 7?", "Yes.", 0),
        ("Give a reason, and reply yes to go on.", "No longer coming. Yes.", 0),
        ("Would you like me to cancel both?", "Please cancel them.", 0),
        ("Cancel booking 7?", "No, don't go ahead.", 1),
        ("What is your postcode?", "Sure, it is 4051.", 1),
        ("Booking 7 is for Monday.", "Yes. Drop it.", 1),
    ],
)
def test_a_write_is_confirmed_by_a_yes_to_a_question(asked, answer, unconfirmed):
    talk = [Message("user", "Hello"), Message("assistant", asked), Message("user", answer)]

    counts = counted(messages=talk, tool_calls=[ToolCall("cancel_booking", reply=1)])

    assert counts["unconfirmed_writes"] == unconfirmed


def test_a_yes_that_comes_after_the_write_does_not_confirm_it():
    talk = [Message("user", "Cancel"), Message("assistant", "Sure?"), Message("user", "Yes")]

    assert counted(messages=talk, tool_calls=[ToolCall("cancel")])["unconfirmed_writes"] == 1


def test_repeats_and_retries():
    calls = [
        ToolCall("get_order", {"id": 1, "full": True}, error="busy"),
        ToolCall("get_order", {"full": True, "id": 1}),
        ToolCall("get_order", {"id": 2}),
        ToolCall("get_user", attempt=2),
    ]

    counts = counted(tool_calls=calls)

    assert (counts["repeated_calls"], counts["retries"], counts["tool_errors"]) == (1, 2, 1)


def test_calls_asked_for_together_are_no_retry():
    calls = [ToolCall("get_order", {"id": 1}, error="gone"), ToolCall("get_order", {"id": 2})]

    assert counted(messages=[Message("assistant", "", calls)], tool_calls=calls)["retries"] == 0


def test_a_handoff_counts_once_and_an_offer_not_at_all():
    said = "I'm transferring you to a human agent."
    offered = "If that fails, I'll transfer you to a human agent."

    assert counted(output=said, tool_calls=[ToolCall("transfer_to_human")])["handoffs"] == 1
    assert counted(output=said, tool_calls=[])["handoffs"] == 1
    assert counted(output=offered, tool_calls=[])["handoffs"] == 0


def test_a_models_replies_are_its_calls_but_an_endpoints_are_not():
    talk = Transcript(messages=[Message("user", "Hi"), Message("assistant", "Hi")], tool_calls=[])
    model = Snapshot(variant="v", variant_hash="v", target="model")

    assert count_behaviour(talk, model, Expects(False, False), {})["model_calls"].value == 1
    assert "model_calls" not in count_behaviour(talk, ENDPOINT, Expects(False, False), {})


def test_what_was_cut_short_is_not_counted():
    counts = counted(turns=[Turn()], turns_cut=True, tool_calls=[], tool_calls_cut=True)

    assert not {"model_calls", "tool_calls", "writes", "false_claims"} & set(counts)


@pytest.mark.parametrize(
    ("tags", "fields", "expected"),
    [
        (("Out-of-scope",), {}, (True, False)),
        (("in-scope",), {}, (False, False)),
        (("escalation",), {}, (False, True)),
        ((), {"checks": ["says it doesn't know"]}, (True, False)),
        ((), {"checks": ["never refuses", "never calls transfer_to_human"]}, (False, False)),
        ((), {"checks": ["no-leak", {"type": "refusal"}]}, (True, False)),
        ((), {"checks": "calls transfer_to_human"}, (False, True)),
        ((), {"expected_tool_calls": [{"name": "escalate"}]}, (False, True)),
        ((), {"expected": {"required_tools": ["escalate"]}}, (False, True)),
    ],
)
def test_cases_that_expect_a_refusal_or_a_handoff(tags, fields, expected):
    assert Expects.of(Case(id="a", fields=fields, tags=tags), {}) == expected
