"""On PYTHONPATH, this makes every Python process note and refuse each outside connection."""

import os
import sys

LOG = os.environ["EVALAKE_TEST_CONNECTIONS"]
HERE = (None, "", "localhost", "127.0.0.1", "::1")


def note(line):
    with open(LOG, "a") as log:  # noqa: PTH123 (importing pathlib would slow every process)
        log.write(f"{line}\n")


def watch(event, args):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        host = args[1][0] if isinstance(args[1], tuple) else None  # else a Unix socket
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = args[0].decode() if isinstance(args[0], bytes) else args[0]
    else:
        return
    if host not in HERE:
        note(f"outside {event} {host} from {sys.orig_argv[1:4]}")
        raise PermissionError(f"this test allows no connection to {host}")


note(f"watching {sys.orig_argv[1:]!r}")
sys.addaudithook(watch)
