"""A line to a shard, and shards as processes on this machine."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from subprocess import PIPE
from typing import NamedTuple

from evalake.runner.shards.messages import CHUNK_BYTES, COMMAND

EXIT_WITHIN_S = 5


class Link(NamedTuple):
    send: Callable[[bytes], None]
    received: AsyncIterator[bytes]
    """It ends when the shard has died."""


OpenLink = Callable[[], AbstractAsyncContextManager[Link]]


@asynccontextmanager
async def local_link() -> AsyncIterator[Link]:
    # In its own session, so that Ctrl-C reaches only the run, which then hangs up.
    process = await asyncio.create_subprocess_exec(
        *COMMAND, stdin=PIPE, stdout=PIPE, limit=CHUNK_BYTES, start_new_session=True
    )
    requests, replies = process.stdin, process.stdout
    assert requests and replies

    def send(data: bytes) -> None:
        if not requests.is_closing():
            requests.write(data)

    async def received() -> AsyncIterator[bytes]:
        while chunk := await replies.read(CHUNK_BYTES):
            yield chunk

    try:
        yield Link(send, received())
    finally:
        requests.close()
        try:
            await asyncio.wait_for(process.communicate(), EXIT_WITHIN_S)
        except TimeoutError:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
