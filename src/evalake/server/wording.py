"""Messages name the command that helps. Over HTTP, they name the request instead."""

import re

_SAVING = re.compile(r"evalake run .*? --save-baseline production(?: --trials \d+)?")


def for_http(message: str) -> str:
    message = message.replace('--reason "..."', '{"reason": "..."}')
    return _SAVING.sub("POST /projects/{id}/baseline", message)
