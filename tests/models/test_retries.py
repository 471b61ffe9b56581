"""Retries and throttling, on a clock that jumps over every wait."""

import asyncio
import random
import selectors
from collections import Counter

import pytest

from evalake.errors import CallError, Stopped
from evalake.models.failures import Failure, failure_of
from evalake.models.session import Session
from evalake.models.spec import Limits
from tests.models.support import outcomes


class Clock(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every call is waiting for another"
        self.now += timeout
        return []


def simulate(serve, count, **limits):
    """Call `serve(i, now)` for each i. Returns the outcomes, the requests and the seconds taken."""
    clock, requests = Clock(), []
    loop = asyncio.SelectorEventLoop(clock)
    loop.time = lambda: clock.now

    async def main():
        session = Session(Limits(**limits))

        async def send(i):
            requests.append(i)
            await serve(i, clock.now)
            return "ok"

        def call(i):
            return session.call(lambda: send(i), "service", "caller")

        return await outcomes(call, count, session.limits.concurrency)

    try:
        return loop.run_until_complete(main()), requests, clock.now
    finally:
        loop.close()


def refusal(status, **headers):
    return failure_of("service", status, {k.replace("_", "-"): v for k, v in headers.items()}, b"")


def always(failure, latency_s=0.1):
    async def serve(i, now):
        await asyncio.sleep(latency_s)
        raise failure

    return serve


def flaky(seed):
    draws = random.Random(seed)

    async def serve(i, now):
        draw = draws.random()
        if draw < 0.30:
            raise refusal(429, retry_after="1") if draw < 0.20 else refusal(500)
        await asyncio.sleep(0.05)

    return serve


def rate_limited(calls, period_s, **headers):
    used = Counter()

    async def serve(i, now):
        used[now // period_s] += 1
        refused = used[now // period_s] > calls
        await asyncio.sleep(0.01 if refused else 0.05)
        if refused:
            raise refusal(429, **headers)

    return serve


def test_random_faults_lose_no_call_and_do_not_slow_the_run_to_a_crawl():
    results, _, seconds = simulate(flaky(1), 20_000, concurrency=64)

    assert set(results) == {"ok"}
    waiting_per_call = 0.05 + 0.2 / 0.7 * 1.05
    assert seconds < 1.3 * 20_000 * waiting_per_call / 64


@pytest.mark.parametrize("concurrency", [1, 4, 16, 64])
@pytest.mark.parametrize("retries", [1, 8])
def test_two_calls_a_second_gets_every_call_through(concurrency, retries):
    serve = rate_limited(2, 1, retry_after="1")

    results, requests, seconds = simulate(
        serve, 200, concurrency=concurrency, retries=retries, timeout_s=0.5
    )

    assert set(results) == {"ok"}
    assert seconds < 130
    assert len(requests) < 2.5 * 200


@pytest.mark.parametrize("headers", [{}, {"retry_after": "1"}])
def test_a_limit_per_minute_is_waited_out(headers):
    results, _, seconds = simulate(rate_limited(100, 60, **headers), 500)

    assert set(results) == {"ok"}
    assert seconds < 6 * 60


def test_the_full_width_comes_back_when_a_limit_lifts():
    async def serve(i, now):
        if now < 3:
            raise refusal(429, retry_after="1")
        await asyncio.sleep(1)

    results, _, seconds = simulate(serve, 6400, concurrency=64)

    assert set(results) == {"ok"}
    assert seconds < 115


def test_a_limit_that_never_lifts_stops_the_run_instead_of_erroring_its_cases():
    results, _, seconds = simulate(always(refusal(429, retry_after="1")), 5000)

    assert sum(isinstance(result, Stopped) for result in results) >= 4998
    assert seconds < 180


def test_one_request_that_is_always_throttled_errors_alone():
    async def serve(i, now):
        await asyncio.sleep(0.1)
        if i == 3:
            raise refusal(429, retry_after="1")

    results, _, _ = simulate(serve, 100)

    assert isinstance(results.pop(3), CallError)
    assert set(results) == {"ok"}


@pytest.mark.parametrize("status", [429, 500])
def test_no_retries_means_one_request_a_call(status):
    results, requests, _ = simulate(always(refusal(status, retry_after="1")), 8, retries=0)

    assert all(isinstance(result, CallError) for result in results)
    assert len(requests) == 8


@pytest.mark.parametrize("status", [429, 500])
def test_retries_are_counted(status):
    results, requests, _ = simulate(always(refusal(status)), 1, retries=2)

    assert len(requests) == 3
    assert "tried 3 times" in str(results[0])


@pytest.mark.parametrize("failure", [refusal(500), refusal(401), Failure("unreachable", "no")])
@pytest.mark.parametrize("concurrency", [1, 16])
def test_a_service_that_is_down_fails_fast(failure, concurrency):
    results, _, seconds = simulate(always(failure), 5000, concurrency=concurrency)

    assert all(isinstance(result, CallError) for result in results)
    assert str(failure) in str(results[-1])
    assert seconds < 45


def test_a_request_that_timed_out_is_sent_once_more_at_most():
    results, requests, _ = simulate(always(refusal(500), latency_s=1e6), 5000, timeout_s=10)

    assert "timed out after 10 s" in str(results[0])
    assert max(Counter(requests).values()) == 2
    assert len(requests) < 50


def test_inputs_that_crash_a_service_do_not_cost_the_others_their_answers():
    def crashes(i):
        return i < 60 or i % 10 == 0

    async def serve(i, now):
        await asyncio.sleep(0.05)
        if crashes(i):
            raise refusal(500)

    results, _, seconds = simulate(serve, 2000)

    assert [result != "ok" for result in results] == [crashes(i) for i in range(2000)]
    assert seconds < 40


def test_a_short_outage_costs_few_calls():
    async def serve(i, now):
        await asyncio.sleep(0.1)
        if 5 < now < 25:
            raise refusal(503)

    results, _, _ = simulate(serve, 5000)

    assert results.count("ok") >= 5000 - 2 * 16


def test_a_wrong_request_is_not_retried_and_says_nothing_about_the_service():
    _, requests, _ = simulate(always(refusal(400), latency_s=5), 200)

    assert sorted(requests) == list(range(200))


@pytest.mark.parametrize(
    ("status", "headers", "body", "kind", "wait_s"),
    [
        (429, {"retry-after": "1.5"}, "", "throttled", 1.5),
        (429, {"retry-after": "2", "retry-after-ms": "250"}, "", "throttled", 0.25),
        (429, {"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, "", "throttled", 0),
        (429, {"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}, "", "exhausted", ...),
        (429, {"retry-after": "nan"}, "", "throttled", None),
        (429, {"retry-after": "50000"}, "", "exhausted", 50000),
        (
            429,
            {"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "1s500ms"},
            "",
            "throttled",
            1.5,
        ),
        (429, {}, '{"error": {"type": "insufficient_quota"}}', "exhausted", None),
        (429, {}, '{"error": {"code": "project_spend_limit_exceeded"}}', "exhausted", None),
        (429, {}, "{'error': {'code': 'insufficient_quota'}}", "exhausted", None),
        (429, {}, '{"details": {"error_code": "enforced_spend_limit_reached"}}', "exhausted", None),
        (400, {}, "Your credit balance is too low to access the API", "exhausted", None),
        (529, {}, "", "throttled", None),
        (408, {}, "", "transient", None),
        (409, {}, "", "transient", None),
        (500, {"x-should-retry": "false"}, "", "rejected", None),
        (400, {"x-should-retry": "true"}, "", "transient", None),
        (401, {}, "", "denied", None),
    ],
)
def test_error_replies_are_read_as_the_providers_document(status, headers, body, kind, wait_s):
    failure = failure_of("service", status, headers, body.encode())

    assert failure.kind == kind
    assert wait_s is ... or failure.wait_s == wait_s
