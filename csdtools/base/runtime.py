"""What a job runs with: its threads, its seed, its open files, and where it reports."""

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import IO

from csdtools.base.files import Scratch
from csdtools.base.threads import Workers, affordable

type Advance = Callable[[int], None]  # It is told each amount of a stage's work that has been done.


@dataclass
class Summary:
    """What a run reports when it ends. Code writes to it, and never reads it to decide anything."""

    counts: Counter[str] = field(default_factory=Counter)
    facts: dict[str, str] = field(default_factory=dict)
    fits: list[dict[str, str | float]] = field(default_factory=list)


def show_nothing(description: str, total: int | None = None) -> Advance:
    return lambda amount: None


class Runtime(ExitStack):
    """Files that are opened with `keep` stay open until the job ends, and its threads stop before they close."""

    def __init__(
        self, threads: int = 1, seed: int = 1, show: Callable[[str, int | None], Advance] = show_nothing
    ) -> None:
        super().__init__()
        self.seed = seed
        self.summary = Summary()
        self._show = show
        self._files = self.enter_context(ExitStack())
        self.workers = self.enter_context(Workers(affordable(threads)))
        if self.workers.count < threads:
            self.summary.facts["threads"] = f"{self.workers.count}, since the limit on memory has no room for {threads}"

    def stage(self, description: str, total: int | None = None) -> Advance:
        """Announce a stage that has a `total` amount of work, if that is known."""
        return self._show(description, total)

    def keep[Resource](self, resource: AbstractContextManager[Resource]) -> Resource:
        return self._files.enter_context(resource)

    def scratch(self) -> IO[bytes]:
        """Open temporary storage, which moves from memory to TMPDIR once it is large."""
        return self.keep(Scratch())
