"""Spread work over threads, and return the results in an order that does not depend on the threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self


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
        if self._pool is None:
            yield from map(function, items)
            return
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self._pool.submit(function, item))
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
