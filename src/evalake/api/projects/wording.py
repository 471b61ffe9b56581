"""Messages name the command or option that helps. A remote caller is told the request instead.

They are reworded on the way out because many are stored, and read later by any interface.
A command that no request can stand in for is left as it is.
"""

import re
from typing import Literal

Interface = Literal["http", "mcp"]


# What the message says, then what HTTP and MCP say. None leaves it alone.
_WORDINGS = (
    (
        r"Compare it with a commit \(--base GIT_REF\), or store",
        "Store",
        "Compare it with a commit (`base`), or have the user store",
    ),
    (
        r"evalake run .*? --save-baseline production(?: --trials \d+)?",
        "POST /projects/{id}/baseline",
        None,
    ),
    (r"(^|so )--base ", None, r"\1`base` "),
    (r'--reason "\.\.\."', '{"reason": "..."}', None),
    (r"add --baseline RUN", "add `baseline`", "add `baseline`"),
    (
        r"add --sort score or --sort delta",
        'set `sort` to "score" or "delta"',
        'set `sort` to "score" or "delta"',
    ),
    (r"(RUN:\S+) --baseline (RUN:\S+)", r"\1 against \2", r"\1 against \2"),
    (r"product with --rules", "product in `description`", None),
    (
        r"run the same test again with --resume",
        "resume it with POST /jobs/{id}/resume",
        "have the user run `evalake test --resume`",
    ),
    (
        r"\. --resume uses them",
        ". POST /jobs/{id}/resume carries an attempt on",
        ". `evalake test --resume` uses them",
    ),
    (
        r"Finish it with --resume",
        "Finish it with POST /jobs/{id}/resume",
        "The user can finish it with `evalake run --resume`",
    ),
    (r"(?<=with: )evalake test FILE", "POST /change-tests", "test_change"),
    (r"(?<=with: )evalake run FILE", "POST /projects/{id}/baseline", "run_evaluation"),
    (r"(?<=ist them with: )evalake diagnose", "GET /change-tests/{id}", "diagnose_cases"),
    (r"(?<=with: )evalake runs", None, "sql, from the view `runs`"),
    (r"`evalake test` confirms", "a change test confirms", "test_change confirms"),
)


def reworded(message: str, interface: Interface) -> str:
    for pattern, http, mcp in _WORDINGS:
        if (said := http if interface == "http" else mcp) is not None:
            message = re.sub(pattern, said, message)
    return message
