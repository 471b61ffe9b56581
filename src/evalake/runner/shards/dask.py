"""Shards on a Dask cluster.

A long task starts the same process as a local shard, and passes its bytes through two of the
scheduler's queues. So the user's code and keys stay out of the worker's own process and its log,
and no machine has to reach any other than the scheduler.
"""

import asyncio
import subprocess
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any
from uuid import uuid4

from distributed import Client, Queue, get_worker, worker_client

from evalake.errors import EvalakeError, InputError
from evalake.runner.shards.local import EXIT_WITHIN_S, Link
from evalake.runner.shards.messages import CHUNK_BYTES, COMMAND

CONNECT_WITHIN_S = 10
HEARTBEAT_S = 0.5
ORPHANED_AFTER_S = 120


class Cluster:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._shards: Counter[str] = Counter()

    async def workers(self) -> list[str]:
        return list(await self.client.nthreads())

    @asynccontextmanager
    async def link(self) -> AsyncIterator[Link]:
        """A shard on the worker that has the fewest. It waits while there is no worker."""
        while not (workers := await self.workers()):
            await asyncio.sleep(HEARTBEAT_S)
        worker = min(workers, key=self._shards.__getitem__)
        self._shards[worker] += 1
        name = f"evalake-shard-{uuid4().hex}"
        requests = await Queue(f"{name}-requests", self.client)
        replies = await Queue(f"{name}-replies", self.client)
        # Tied to its worker: the run, not Dask, knows which calls have to be made again.
        task = self.client.submit(relay, requests.name, replies.name, key=name, workers=[worker])
        unsent: asyncio.Queue[bytes] = asyncio.Queue()

        async def forward() -> None:
            while True:
                waiting = [unsent.get_nowait() for _ in range(unsent.qsize())]
                await requests.put(b"".join(waiting) if waiting else await unsent.get())

        async def watch() -> None:
            while not task.done() and worker in await self.workers():
                unsent.put_nowait(b"")
                await asyncio.sleep(HEARTBEAT_S)
            await replies.put(None)

        async def received() -> AsyncIterator[bytes]:
            while chunk := await replies.get():
                yield chunk
            if task.status == "error":
                raise EvalakeError(
                    f"A shard failed on the Dask worker {worker}: {await task.exception()!r}."
                    " Workers need the same evalake[dask] as this machine."
                )

        helpers = [asyncio.create_task(each) for each in (forward(), watch())]
        try:
            yield Link(unsent.put_nowait, received())
        finally:
            self._shards[worker] -= 1
            for helper in helpers:
                helper.cancel()
            await asyncio.gather(*helpers, return_exceptions=True)
            with suppress(OSError, TimeoutError):
                async with asyncio.timeout(2 * EXIT_WITHIN_S):
                    await requests.put(None)
                    while not task.done() and worker in await self.workers():
                        await asyncio.sleep(0.02)
                requests.close()
                replies.close()
            task.release()


@asynccontextmanager
async def connect(address: str) -> AsyncIterator[Cluster]:
    client = Client(address, asynchronous=True, set_as_default=False, timeout=CONNECT_WITHIN_S)
    try:
        try:
            await client
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
        yield Cluster(client)
    finally:
        await client.close()


def relay(requests_name: str, replies_name: str) -> None:
    """The task on the worker. It ends when the run hangs up or falls silent, or the shard dies."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        worker_client() as client,
        TemporaryDirectory(dir=get_worker().local_directory) as folder,
        subprocess.Popen(COMMAND, cwd=folder, stderr=subprocess.DEVNULL, **pipes) as shard,
    ):
        requests, replies = Queue(requests_name, client), Queue(replies_name, client)
        stdin: Any = shard.stdin
        stdout: Any = shard.stdout

        def pass_replies() -> None:
            with suppress(OSError):
                while chunk := stdout.read1(CHUNK_BYTES):
                    replies.put(chunk)
                replies.put(None)

        passing = Thread(target=pass_replies, daemon=True)
        passing.start()
        with suppress(OSError), stdin:
            while (chunk := requests.get(timeout=ORPHANED_AFTER_S)) is not None:
                stdin.write(chunk)
                stdin.flush()
        passing.join(EXIT_WITHIN_S)
        shard.kill()
        requests.close()
        replies.close()
