import asyncio

from evalake.models.model import Model
from evalake.models.session import Session
from evalake.models.spec import Limits, ModelSpec
from evalake.models.transport import Address
from evalake.records import Message

HELLO = [Message("user", "Hello")]


def model_at(service, name="openai/local", **settings):
    return Model(ModelSpec(model=name, base_url=service.url, **settings))


def in_session(use, **limits):
    async def main():
        async with Session(Limits(**limits)) as session:
            return await use(session)

    return asyncio.run(main())


def complete(model, messages=HELLO, *, limits=None, role="target", **options):
    return in_session(lambda s: model.complete(s, messages, role=role, **options), **limits or {})


def post(url, headers=None, **limits):
    return in_session(lambda session: session.post(Address(url, headers), b"{}"), **limits)


async def outcomes(call, count, workers):
    """The result or exception of `call(i)` for each i, made by a pool as the runner does."""
    results, remaining = [None] * count, iter(range(count))

    async def work():
        for i in remaining:
            try:
                results[i] = await call(i)
            except Exception as error:
                results[i] = error

    await asyncio.gather(*[work() for _ in range(workers)])
    return results
