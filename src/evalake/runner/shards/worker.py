"""A shard: a process that answers what it is asked on standard input, and stores nothing."""

import asyncio
import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import BinaryIO

import msgspec

from evalake.errors import EvalakeError, InputError, Stopped
from evalake.models.session import Session
from evalake.parsing.secrets import redact
from evalake.runner.shards.messages import Answer, Ask, Ready, Refused, Setup, encode_lines
from evalake.targets.spec import TargetContext
from evalake.targets.variant import Variant, build_variant


class Worker:
    def __init__(self, variants: dict[str, Variant], session: Session, replies: BinaryIO) -> None:
        self.variants, self.session, self.replies = variants, session, replies
        self._elsewhere_usd = self._reported_usd = 0.0

    async def serve(self, requests: BinaryIO) -> None:
        """Answer until the run hangs up."""
        asks: asyncio.Queue[Ask | None] = asyncio.Queue()
        loop, decode = asyncio.get_running_loop(), msgspec.json.Decoder(Ask).decode

        def listen() -> None:
            with suppress(msgspec.DecodeError):  # a run that is killed leaves half a line
                for line in requests:
                    loop.call_soon_threadsafe(asks.put_nowait, decode(line))
            loop.call_soon_threadsafe(asks.put_nowait, None)

        Thread(target=listen, daemon=True).start()
        async with self.session, asyncio.TaskGroup() as group:
            while ask := await asks.get():
                group.create_task(self._answer(ask))
            raise asyncio.CancelledError  # nobody is left to keep what is in flight

    async def _answer(self, ask: Ask) -> None:
        more_usd = max(ask.elsewhere_usd - self._elsewhere_usd, 0.0)
        self._elsewhere_usd += more_usd
        self._reported_usd += more_usd
        self.session.budget.spent_usd += more_usd
        answer = Answer(ask.number, 0.0)
        try:
            variant = self.variants[ask.variant]
            answer.transcript = await variant.answer(ask.case, ask.trial, self.session)
        except Stopped as stop:
            answer.stop_reason = redact(str(stop))
        answer.spent_usd = self.session.spent_usd - self._reported_usd
        self._reported_usd = self.session.spent_usd
        _say(self.replies, answer)


def _variants(setup: Setup) -> dict[str, Variant]:
    os.environ.update(setup.environment)
    sys.path += [each for each in setup.python_path if each not in sys.path]
    for name, code in setup.files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(code)
    context = TargetContext(
        Path(setup.base_dir).resolve(),
        setup.variables,
        setup.customer_model,
        setup.tool_error_pattern,
        setup.writes,
    )
    variants = {}
    for name, spec, wanted_hash in setup.variants:
        try:
            variants[name] = build_variant(name, spec, context)
            variants[name].check(setup.sample)
        except InputError as error:
            raise InputError(f'variant "{name}": {error}') from None
        if variants[name].hash != wanted_hash:
            raise InputError(
                f'variant "{name}" is not the same there. Its source was edited during the run, or'
                " the worker has another version of evalake."
            )
    return variants


def _say(replies: BinaryIO, message: Ready | Refused | Answer) -> None:
    replies.write(encode_lines([message]))
    replies.flush()


def main() -> None:
    # The user's code must neither read the requests nor print among the replies.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    try:
        setup = msgspec.json.decode(requests.readline(), type=Setup)
        worker = Worker(_variants(setup), Session(setup.limits), replies)
        _say(replies, Ready())
        with suppress(asyncio.CancelledError):
            asyncio.run(worker.serve(requests))
    except Exception as error:
        reason = str(error) if isinstance(error, EvalakeError) else traceback.format_exc()
        with suppress(OSError):
            _say(replies, Refused(redact(reason)))


if __name__ == "__main__":
    main()
