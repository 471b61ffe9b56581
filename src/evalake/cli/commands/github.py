"""`evalake github`: the steps of the GitHub Action."""

import typer

from evalake.cli.app import app
from evalake.cli.commands.change_tests import exit_code
from evalake.cli.output import BAD_INPUT, PASSED, UNDECIDED, Json, print_json, say
from evalake.cli.progress import showing_progress
from evalake.errors import EvalakeError, InputError

github = typer.Typer(
    help="The steps of the GitHub Action. They read its inputs from EVALAKE_INPUT_* variables.",
    no_args_is_help=True,
)
app.add_typer(github, name="github")


@github.command(epilog="Example: EVALAKE_INPUT_EVALUATION=support.yaml evalake github cache")
def cache(as_json: Json = False) -> None:
    """Name the entry of the Actions cache that holds production's baseline."""
    from evalake.github import action
    from evalake.github.job import Job, set_outputs

    job = Job.current()
    entry = action.cache_entry(action.Inputs.current(), job)
    set_outputs(entry)
    if as_json:
        print_json(entry)


@github.command(epilog="Example: EVALAKE_INPUT_EVALUATION=support.yaml evalake github run")
def run(as_json: Json = False) -> None:
    """Test the change and report it on the pull request, or record production."""
    from evalake.cli.views.change_tests import show_test
    from evalake.github import action
    from evalake.github.job import Job, plain_log
    from evalake.parsing.secrets import redact
    from evalake.records.change_tests import ChangeTest

    job, inputs = Job.current(), action.Inputs.current()
    work = action.record if inputs.mode == "record" else action.test_change
    try:
        with plain_log(), showing_progress() as on_progress:
            done = work(inputs, job, on_progress)
            if isinstance(done, ChangeTest):
                show_test(done, next_step=False)
            else:
                say(f"Recorded production of {done.baseline.evaluation}.")
    except Exception as error:
        message = redact(str(error) if isinstance(error, EvalakeError) else repr(error))
        action.publish_failure(message, inputs, job)
        if not isinstance(error, EvalakeError):
            raise
        if as_json:
            print_json({"error": message})
        # Not raised again: the message may quote an answer, and the log is obeyed by now.
        raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else UNDECIDED) from None
    if as_json:
        print_json(done)
    if isinstance(done, ChangeTest):
        action.publish(done, inputs, job)
        raise typer.Exit(PASSED if action.is_excused(done, inputs) else exit_code(done))
