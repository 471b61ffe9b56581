import typer

from evalake.cli.app import SECTIONS
from evalake.cli.main import app
from tests.support.commands import commands


def test_the_help_lists_every_command():
    listed = " ".join(SECTIONS.values()).split()

    assert sorted(listed) == sorted(typer.main.get_command(app).commands)


def test_every_command_takes_json_and_shows_a_sample(project):
    for words in commands():
        usage, _, described = project(*words, "--help").out.partition("\n")

        assert "[[" not in usage and "...}" not in usage, usage
        assert "--json" in described, words
        assert f"evalake {words[0]}" in " ".join(described.split()), words


def test_every_argument_and_option_is_explained():
    for words, command in commands().items():
        for param in command.params:
            assert param.help or param.hidden, (words, param.name)
