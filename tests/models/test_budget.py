import asyncio
import random

import pytest

from evalake.errors import SettingError, Stopped
from evalake.models.budget import Budget
from evalake.models.spec import Price
from evalake.models.transport import Address
from tests.models.support import HELLO, complete, in_session, model_at, outcomes
from tests.support.service import Service, error_reply, in_turn, openai_reply

CENT_A_CALL = Price(input=500, output=1000)  # at ten tokens in and five out


def spend(call, count=200, **limits):
    async def use(session):
        results = await outcomes(lambda i: call(session, i), count, 64)
        return results, session.spent_usd

    return in_session(use, concurrency=64, **limits)


def test_a_wide_run_stops_at_the_cap():
    with Service(in_turn(openai_reply("Hi"))) as service:
        models = [model_at(service, price=CENT_A_CALL) for _ in range(3)]
        results, spent = spend(
            lambda s, i: models[i % 3].complete(s, HELLO, role="target"), max_cost=0.2
        )

    assert len(service.requests) == 20
    assert spent == pytest.approx(0.2)
    assert sum(isinstance(result, Stopped) for result in results) == 180
    assert "cost limit of $0.2" in str(results[-1])


def test_an_endpoint_that_reports_its_costs_stops_at_the_cap_also_when_resumed():
    async def call(session, i):
        if i == 0:
            session.charge(0.8)  # what the run had paid before
        await session.post(address, b"{}")
        session.charge(0.004)
        session.charge(0.006)

    with Service(in_turn({})) as service:
        address = Address(service.url)
        _, spent = spend(call, max_cost=1)

    assert len(service.requests) == 20
    assert spent == pytest.approx(1)


def test_failed_calls_give_their_money_back():
    with Service(in_turn(*[error_reply(400)] * 5, openai_reply("Hi"))) as service:
        model = model_at(service, price=CENT_A_CALL)
        spend(lambda s, i: model.complete(s, HELLO, role="target"), max_cost=0.03)

    assert len(service.requests) == 5 + 3


def test_replies_without_usage_still_count_toward_the_cap():
    with Service(in_turn(openai_reply("word" * 9) | {"usage": None})) as service:
        model = model_at(service, price=CENT_A_CALL)
        results, _ = spend(lambda s, i: model.complete(s, HELLO, role="target"), max_cost=0.05)

    assert len(service.requests) == 5
    assert results[0].call.cost_usd is None


def test_a_prompt_that_alone_costs_too_much_is_not_sent():
    with Service(in_turn(openai_reply("Hi"))) as service, pytest.raises(Stopped):
        complete(model_at(service, price=CENT_A_CALL), limits={"max_cost": 0.0001})

    assert service.requests == []


def test_a_cap_needs_a_price():
    with Service(in_turn(openai_reply("Hi"))) as service:
        with pytest.raises(SettingError, match="Add `price"):
            model_at(service).check_priced()
        with pytest.raises(Stopped, match="Add `price"):
            complete(model_at(service), limits={"max_cost": 1})

    assert service.requests == []


@pytest.mark.parametrize("seed", range(20))
def test_uneven_costs_end_within_about_one_call_of_the_cap(seed):
    draws = random.Random(seed)
    budget = Budget(max_cost=draws.uniform(20, 300), spent_usd=0)

    async def call(i):
        hold = await budget.reserve(i % 2)
        for _ in range(draws.randrange(1, 5)):
            await asyncio.sleep(0)
        hold.paid_usd = draws.uniform(0.1, 1)
        budget.spent_usd += hold.paid_usd
        budget.release(hold)

    asyncio.run(outcomes(call, 800, 64))

    assert budget.spent_usd == pytest.approx(budget.max_cost, abs=1)
