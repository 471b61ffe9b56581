import pytest

from evalake.models import prices
from evalake.models.model import Model
from evalake.models.replies import Usage
from evalake.models.spec import ModelSpec, Price
from tests.models.support import complete, model_at
from tests.support.service import Service, anthropic_reply, in_turn, openai_reply


def cost_usd(name, input_tokens, output_tokens):
    return prices.cost_of(Usage(input_tokens, output_tokens), prices.tiers_of(name))


def test_litellm_still_ships_its_table_where_we_read_it():
    assert Model(ModelSpec(model="openai/gpt-4o-mini")).price == Price(
        input=0.15, output=0.6, cached_input=0.075
    )


def test_every_entry_of_the_table_can_be_read():
    costs = [cost_usd(name, 1000, 1000) for name in prices._table()]

    assert sum(cost is not None for cost in costs) > 3000


@pytest.mark.parametrize("name", ["openai/local", "groq/gpt-4o-mini", "sample_spec", ""])
def test_an_unknown_price_is_none(name):
    assert cost_usd(name, 10, 10) is None


def test_unknown_usage_has_no_cost():
    assert cost_usd("gpt-4o-mini", None, 10) is None


OPENAI_USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 0,
    "prompt_tokens_details": {"cached_tokens": 900},
}
ANTHROPIC_USAGE = {"input_tokens": 100, "output_tokens": 0, "cache_read_input_tokens": 900}


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("openai/local", openai_reply("Hi", usage=OPENAI_USAGE)),
        ("anthropic/local", anthropic_reply("Hi", usage=ANTHROPIC_USAGE)),
    ],
)
def test_cached_tokens_are_charged_once(name, reply):
    with Service(in_turn(reply)) as service:
        call = complete(model_at(service, name, price=Price(input=2, cached_input=0.2))).call

    assert (call.input_tokens, call.cost_usd) == (1000, pytest.approx(0.00038))


def test_a_long_prompt_costs_the_dearer_rate():
    assert cost_usd("gemini/gemini-2.5-pro", 100_000, 0) == pytest.approx(0.125)
    assert cost_usd("gemini/gemini-2.5-pro", 400_000, 0) == pytest.approx(1.0)


def test_the_service_tier_sets_the_price():
    model = Model(ModelSpec(model="openai/gpt-5", params={"service_tier": "flex"}))

    assert model.estimate("word" * 1_000_000, 0) == pytest.approx(0.625)
