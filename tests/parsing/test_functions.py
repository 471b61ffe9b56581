import sys

import pytest

from evalake.errors import SettingError
from evalake.parsing.functions import load_function, source_hash
from evalake.parsing.json import find_json


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_files_with_one_name_do_not_collide(tmp_path):
    for version in ("v1", "v2"):
        bot = "import wording\ndef reply(): return wording.TEXT"
        write(tmp_path / version, {"bot.py": bot, "wording.py": f"TEXT = '{version}'"})

    loaded = [load_function(f"{version}/bot.py:reply", tmp_path) for version in ("v1", "v2", "v1")]

    assert [reply() for reply in loaded] == ["v1", "v2", "v1"]


@pytest.mark.parametrize("reference", ["shop/bot.py:reply", "shop.bot:reply"])
def test_an_edit_to_an_imported_module_is_loaded_and_changes_the_hash(tmp_path, reference):
    bot = "from .parts.words import TEXT\ndef reply(): return TEXT"
    write(tmp_path, {"shop/__init__.py": "", "shop/bot.py": bot})
    seen = []
    for text in ("a", "b"):
        write(tmp_path, {"shop/parts/words.py": f"TEXT = '{text}'"})
        seen.append((load_function(reference, tmp_path)(), source_hash(reference, tmp_path)))
    write(tmp_path, {"unrelated.py": "x = 1"})

    assert [text for text, _ in seen] == ["a", "b"]
    assert seen[0][1] != seen[1][1] == source_hash(reference, tmp_path)


def test_an_unchanged_file_runs_once_and_prints_to_standard_error(tmp_path, capsys):
    write(tmp_path, {"bot.py": "print('loading')\ndef a(): pass\ndef b(): pass"})

    load_function("bot.py:a", tmp_path), load_function("bot.py:b", tmp_path)

    assert capsys.readouterr() == ("", "loading\n")


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("bot.py", "must name a file and a function"),
        ("bots.py:reply", 'Did you mean "bot.py"'),
        ("bot.py:replay", 'Did you mean "reply"'),
        ("bot.py:LIMIT", "is not a function"),
        ("broken.py:reply", r"KeyError: 'x' \(broken.py, line 2\)"),
        ("no_such_package.bot:reply", "No module named"),
    ],
)
def test_a_bad_reference_says_why(tmp_path, reference, message):
    write(tmp_path, {"bot.py": "LIMIT = 1\ndef reply(): pass", "broken.py": "\n{}['x']"})

    with pytest.raises(SettingError, match=message):
        load_function(reference, tmp_path)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" [1] ", [1]),
        ('Here:\n```json\n[1]\n```\nor {"a": 1}', [1]),
        ("```\ntrue\n```", True),
        ('```json{"a": 1}```', {"a": 1}),
        ('Sure! {"a": {"b": "```"}} Bye.', {"a": {"b": "```"}}),
    ],
)
def test_json_is_found_where_models_put_it(text, value):
    assert find_json(text) == value


@pytest.mark.parametrize("text", ["", "} {", "NaN", '{"a": 1', "\ud800"])
def test_no_json_is_a_value_error(text):
    with pytest.raises(ValueError, match="no JSON"):
        find_json(text)


@pytest.mark.parametrize("with_init", ["", "a", "b", "ab"])
def test_packages_with_one_name_do_not_collide(tmp_path, with_init):
    package = f"same_name_{with_init}"
    for side in "ab":
        bot = f"from {package}.{side} import TEXT\ndef reply(): return TEXT"
        files = {"bot.py": bot, f"{package}/{side}.py": f"TEXT = '{side}'"}
        write(
            tmp_path / side, files | ({f"{package}/__init__.py": ""} if side in with_init else {})
        )

    assert [load_function("bot.py:reply", tmp_path / side)() for side in "aba"] == list("aba")


@pytest.mark.parametrize("where", ["a" * 300 + ".py", "a" * 300, "a\0.py"])
def test_a_name_that_no_file_can_have_is_refused(tmp_path, where):
    with pytest.raises(SettingError, match=r"too long|must name a file"):
        load_function(f"{where}:reply", tmp_path)
