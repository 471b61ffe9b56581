import pytest

import evalake
from evalake.api.editing import Edit, files, folders as editing_folders, open_evaluation, save_edit
from evalake.errors import InputError

FILE = """\
# Ours
dataset: {path: data/cases.csv}  # cases
variants:
  v1: {python: "bot.py:reply", system_file: v1.md}
graders:
  - {type: python, function: "rules.py:validate"}
"""


@pytest.fixture(autouse=True)
def bot(project):
    project.write("bot.yaml", FILE)
    project.write("data/cases.csv", "id,input\na,Hi\n")
    project.write("v1.md", "Be kind.")
    project.write("bot.py", "def reply(message):\n    return 'yes'\n")
    project.write("rules.py", "def validate(output, case, run):\n    return True\n")


def test_a_new_evaluation_may_start_with_no_cases(project):
    made = files.create_evaluation("My Bot", {"variants": {"v1": "openai/gpt-4o"}}, folder="a/b")

    saved = save_edit("my bot", Edit(add_cases=[{"id": "x", "input": "Hi"}]), version=made.version)

    assert (made.path, saved.added_ids) == ("a/b/my-bot.yaml", ["x"])
    assert (project.root / "a/b/datasets/my-bot.jsonl").exists()


@pytest.mark.parametrize(
    ("name", "folder"),
    [("BOT", ""), ("", ""), ("a:b", ""), ("x", ".."), ("x", ".git"), ("x", "build")],
)
def test_a_bad_name_or_folder_is_refused(name, folder):
    with pytest.raises(InputError):
        files.create_evaluation(name, {}, folder=folder)


def test_moving_keeps_paths_valid_and_moving_back_restores_the_text():
    moved = files.move_evaluation("bot", "team/smoke")

    assert "{path: ../../data/cases.csv}  # cases" in open_evaluation(moved.path).text
    assert evalake.run("bot").outcome == "passed"
    files.move_evaluation("bot", "")
    assert open_evaluation("bot").text.replace('"', "") == FILE.replace('"', "")


def test_a_move_that_would_break_a_path_is_refused(project):
    project.write(
        "bot.yaml", FILE.replace("data/cases.csv", '"${f}"') + "vars: {f: data/cases.csv}"
    )

    with pytest.raises(InputError, match="would not work"):
        files.move_evaluation("bot", "team")

    assert editing_folders.list_folders() == [""]


def test_renaming_says_what_becomes_of_history_and_keeps_production():
    evalake.save_baseline("production", evalake.run("bot").run_id)

    renamed = files.rename_evaluation("bot", "Help desk")

    assert renamed.path == "help-desk.yaml" and 'stay under "bot"' in renamed.note
    assert evalake.change_test("Help desk").verdict == "ready"


def test_copies_get_their_own_names():
    copies = [files.duplicate_evaluation("bot", folder="old") for _ in range(2)]

    assert [copy.name for copy in copies] == ["bot copy", "bot copy 2"]
    assert "data/cases.csv" in copies[0].note and open_evaluation("bot copy").problem is None


def test_a_delete_can_be_undone_once(project):
    deleted = files.delete_evaluation("bot")
    assert not (project.root / "bot.yaml").exists() and files.list_deleted() == [deleted]

    files.undo_delete(deleted.undo_id)

    assert (project.root / "bot.yaml").read_text() == FILE
    with pytest.raises(InputError, match="nothing to undo"):
        files.undo_delete(deleted.undo_id)


def test_folders(project):
    editing_folders.create_folder("empty")
    files.duplicate_evaluation("bot", "inner", folder="data")
    assert editing_folders.list_folders() == ["", "data", "empty"]

    editing_folders.rename_folder("data", "suites/all")
    editing_folders.delete_folder("empty")

    assert [open_evaluation(name).problem for name in ("bot", "inner")] == [None, None]
    with pytest.raises(InputError, match="not empty"):
        editing_folders.delete_folder("suites/all")
