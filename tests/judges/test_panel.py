from pathlib import Path

import pytest

from evalake.errors import SettingError
from evalake.graders.grading import Grading
from evalake.graders.judges import read_judge
from evalake.models.model import Model
from evalake.models.spec import ModelSpec

POLITE = {"type": "llm-judge", "criteria": "Polite."}
SONNET, OPUS, GPT = "anthropic/claude-sonnet-4-6", "anthropic/claude-opus-4-6", "openai/gpt-4o"


def grading(judge, *tested, graders=(POLITE,)):
    models = [Model(ModelSpec(model=name)) for name in tested]
    return Grading(
        graders, base_dir=Path(), judge=judge and read_judge(judge), tested_models=models
    )


def test_no_model_is_a_default():
    with pytest.raises(SettingError, match=r"needs a judge.*judge: \{model: provider/name\}"):
        grading(None)


def test_an_unrelated_judge_is_used_without_a_warning():
    chosen = grading({"model": SONNET, "fallback": OPUS}, GPT, "openai/gpt-4o-mini")

    assert ([model.name for model in chosen.models], chosen.warnings) == ([SONNET], [])


def test_every_variant_goes_to_the_fallback_when_one_is_the_judge():
    chosen = grading({"model": SONNET, "fallback": {"model": OPUS}}, GPT, SONNET)

    assert [model.name for model in chosen.models] == [OPUS]
    assert "Every variant is judged by the fallback" in chosen.warnings[0]
    assert "same family" in chosen.warnings[1]


@pytest.mark.parametrize(
    ("judge", "tested"),
    [
        (SONNET, SONNET),
        (SONNET, "openrouter/anthropic/claude-sonnet-4.6"),
        ("anthropic/claude-sonnet-4-5", "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
        (GPT, "azure/GPT-4o-2024-08-06"),
    ],
)
def test_a_judge_never_grades_its_own_model_under_any_name(judge, tested):
    with pytest.raises(SettingError, match=r"never grades its own model.*fallback:"):
        grading(judge, tested)


def test_a_fallback_that_is_tested_too_is_refused():
    with pytest.raises(SettingError, match="and so is its fallback"):
        grading({"model": SONNET, "fallback": OPUS}, SONNET, OPUS)


def test_a_graders_own_judge_follows_the_same_rule():
    own = POLITE | {"judge": {"provider": "openai", "name": "gpt-4o"}}

    chosen = grading({"model": SONNET, "fallback": OPUS}, GPT, graders=[own])

    assert [model.name for model in chosen.models] == [OPUS]


def test_a_shared_family_is_warned_of_once():
    chosen = grading(GPT, "openai/gpt-4o-mini", graders=[POLITE, POLITE | {"criteria": "Brief."}])

    (warning,) = chosen.warnings
    assert "same family as openai/gpt-4o-mini" in warning


def test_a_judge_that_no_grader_uses_needs_no_key_or_fallback():
    assert grading(SONNET, SONNET, graders=["valid JSON", {"type": "groundedness"}]).models == []


def test_another_judge_changes_the_hash_and_another_key_does_not():
    def hash_of(**own):
        return grading(None, graders=[POLITE | {"judge": own}]).hash

    assert hash_of(model=GPT, api_key="one") == hash_of(model=GPT, api_key="two")
    assert len({hash_of(model=GPT), hash_of(model=OPUS), hash_of(model=GPT, temperature=1)}) == 3
