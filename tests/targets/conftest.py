import asyncio

import pytest

from evalake.models.session import Session
from evalake.models.spec import Limits
from evalake.parsing.settings import build
from evalake.records import Case
from evalake.targets.spec import TargetContext, VariantSpec
from evalake.targets.variant import build_variant


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    monkeypatch.setattr("evalake.parsing.secrets._secrets", {})
    monkeypatch.setattr("evalake.parsing.secrets._short_secrets", {})


@pytest.fixture
def make(tmp_path):
    """Builds a variant from its settings, in a folder of its own."""

    def make(settings, **context):
        return build_variant("v", build(VariantSpec, settings), TargetContext(tmp_path, **context))

    return make


@pytest.fixture
def ask_all():
    """Checks the cases, given as their fields, and answers them all at once."""

    def ask_all(variant, all_fields, **limits):
        cases = [Case(id=str(f.get("id", "c")), fields=f) for f in all_fields]
        variant.check(cases)

        async def run():
            async with Session(Limits(**{"retries": 0, **limits})) as session:
                return await asyncio.gather(*(variant.answer(c, 0, session) for c in cases))

        return asyncio.run(run())

    return ask_all


@pytest.fixture
def ask(ask_all):
    return lambda variant, **fields: ask_all(variant, [fields or {"input": "Hi"}])[0]
