"""Evaluations as pytest items.

Every pytest process imports this module, so the rest of evalake waits until a file is asked for.
"""

from pathlib import Path
from typing import Any

import pytest

_SHARED = pytest.StashKey[dict[str, str]]()
RUN_PROPERTY = "evalake_run_id"


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("evalake").addoption
    option("--evalake", action="store_true", help="collect every evaluation under the test paths")
    option("--evalake-variant", action="append", metavar="V", help="only this variant; repeatable")
    option("--evalake-trials", type=int, metavar="N", help="trials per case")
    option("--evalake-max-cost", type=float, metavar="USD", help="stop an evaluation at this cost")
    option("--evalake-env", "--evalake-environment", metavar="ENV", help="a named environment")
    option(
        "--evalake-allow-production",
        action="store_true",
        help="call endpoints of an environment marked production",
    )
    parser.addini("evalake_files", "glob patterns of the evaluations to collect", type="args")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "evalake: a case of an evaluation, which may make paid calls"
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() not in (".yaml", ".yml", ".json"):
        return None
    config = parent.config
    listed = any(file_path.match(pattern) for pattern in config.getini("evalake_files"))
    if not (listed or config.getoption("evalake") or parent.session.isinitpath(file_path)):
        return None
    from evalake.evaluations.workspace import is_evaluation

    if not is_evaluation(file_path):
        return None
    from evalake.pytest_plugin.items import EvaluationFile

    return EvaluationFile.from_parent(parent, path=file_path)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Give every xdist worker the same time, for the run's id, and one folder for its lock."""
    from datetime import UTC, datetime
    from tempfile import TemporaryDirectory

    config = node.config
    if _SHARED not in config.stash:
        folder = TemporaryDirectory(prefix="evalake-", ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        config.stash[_SHARED] = {
            "evalake_started": f"{datetime.now(UTC):%Y%m%d-%H%M%S}",
            "evalake_locks": folder.name,
        }
    node.workerinput.update(config.stash[_SHARED])


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    # Read from the reports, because under xdist the runs are made in other processes.
    run_ids = {
        str(value)
        for reports in terminalreporter.stats.values()
        for report in reports
        for name, value in getattr(report, "user_properties", ())
        if name == RUN_PROPERTY
    }
    for run_id in sorted(run_ids):
        terminalreporter.write_line(f"evalake stored {run_id}")
