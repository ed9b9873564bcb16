"""Wait for what a user's async function returns, also from inside a running event loop such as a notebook's."""

import asyncio
import os
import threading
from collections.abc import Awaitable
from functools import cache
from inspect import isawaitable
from typing import Any

_STARTING = threading.Lock()


def awaited(value: Any) -> Any:
    """The result of an awaitable. Anything else is returned as it is."""
    if not isawaitable(value):
        return value
    with _STARTING:
        loop = _loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(_coroutine(value), loop)
    try:
        return future.result()
    finally:
        future.cancel()


async def _coroutine(value: Awaitable[Any]) -> Any:
    return await value


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since an async client's connections stay with the loop that opened them."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="unmask-async", daemon=True).start()
    return loop
