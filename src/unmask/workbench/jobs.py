"""Run library calls on a few threads, stream what they send, and stop those that nobody waits for."""

import asyncio
import json
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from unmask.core import progress
from unmask.core.errors import UnmaskError

MOST_JOBS, THREADS = 64, 4
_PROGRESS_EVERY = 0.25  # seconds
Send = Callable[[dict[str, Any]], None]
Work = Callable[[Send], None]


class _Cancelled(BaseException):
    """No handler of the model's errors catches it."""


class Jobs:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(THREADS, "unmask-workbench")
        self._closed = False
        #: Jobs that run or wait.
        self.active: set[object] = set()

    def close(self) -> None:
        """Running jobs stop at their next batch."""
        self._closed = True
        self._pool.shutdown(wait=False, cancel_futures=True)

    async def stream(self, work: Work) -> AsyncIterator[str]:
        """A line of JSON for each message. Work stops at its next batch once the reader has gone."""
        if len(self.active) >= MOST_JOBS or self._closed:
            yield (
                json.dumps({"error": f"The workbench is busy with {MOST_JOBS} requests, its limit. Try again."}) + "\n"
            )
            return
        loop, gone, messages = asyncio.get_running_loop(), threading.Event(), asyncio.Queue[Any]()

        def send(message: dict[str, Any] | None) -> None:
            if gone.is_set() or self._closed:
                raise _Cancelled
            if message is not None:
                loop.call_soon_threadsafe(messages.put_nowait, json.dumps(message, allow_nan=False) + "\n")

        self.active.add(gone)
        job = self._pool.submit(_run, work, send)
        job.add_done_callback(lambda _: self.active.discard(gone))
        asyncio.wrap_future(job).add_done_callback(lambda _: messages.put_nowait(None))
        try:
            while line := await messages.get():
                yield line
        finally:
            gone.set()
            job.cancel()


def _run(work: Work, send: Callable[[dict[str, Any] | None], None]) -> None:
    last = time.monotonic()

    def on_progress(stage: str, done: int, total: int | None) -> None:
        nonlocal last
        due = time.monotonic() - last > _PROGRESS_EVERY
        last = time.monotonic() if due else last
        send({"progress": stage, "share": min(done / total, 1) if total else None} if due else None)

    try:
        try:
            with progress.listening(on_progress):
                work(send)
        except UnmaskError as error:
            send({"error": str(error)})
        except Exception as error:
            logging.getLogger("unmask").exception("The workbench failed on a request.")
            send(
                {"error": f"unmask failed on this request ({type(error).__name__}). The server's log has the details."}
            )
    except _Cancelled:
        pass
