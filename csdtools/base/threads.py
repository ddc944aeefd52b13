"""Spread work over threads, and return the results in an order that does not depend on the threads."""

import resource
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from csdtools.base.errors import InputError

# The libraries map this much address space. A thread adds its stack, a heap of its own, and a buffer for BLAS.
_BYTES_FOR_PROCESS = 400 * 2**20
_BYTES_FOR_THREAD = 200 * 2**20


def address_space() -> int:
    """Give the limit on the bytes that the process may map, as ulimit -v sets it. No limit is a huge number."""
    return resource.getrlimit(resource.RLIMIT_AS)[0] % 2**64


def affordable(threads: int) -> int:
    """Keep within the limit on address space, since a thread that meets it as it starts can hang."""
    return min(threads, max((address_space() - _BYTES_FOR_PROCESS) // _BYTES_FOR_THREAD, 1))


class Workers:
    def __init__(self, count: int = 1) -> None:
        if count < 1:
            raise ValueError("there must be at least one thread")
        self.count = count
        self._pool = ThreadPoolExecutor(count) if count > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Work like `map`, but run only a little ahead of the consumer, so that memory stays bounded."""
        if self._pool is None or (isinstance(items, Sized) and len(items) == 1):
            yield from map(function, items)
            return
        pending: deque[Future[Result]] = deque()
        for item in items:
            try:
                pending.append(self._pool.submit(function, item))
            except RuntimeError:
                raise InputError(f"the system would not start {self.count} threads; give --threads fewer") from None
            if len(pending) > 2 * self.count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def per_thread[Result](make: Callable[[], Result]) -> Callable[[], Result]:
    """Return a function that gives each thread its own result of `make`, which is made on first use."""
    local = threading.local()

    def get() -> Result:
        if not hasattr(local, "value"):
            local.value = make()
        value: Result = local.value
        return value

    return get


def interruptibly[Result](call: Callable[[], Result]) -> Result:
    """Make a call that may block in C on a thread of its own, which is abandoned if a signal ends the wait."""
    future: Future[Result] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except Exception as fault:
            future.set_exception(fault)

    threading.Thread(target=work, daemon=True).start()
    return future.result()
