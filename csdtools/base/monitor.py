"""How a job tells of its progress and its results."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Summary:
    counts: Counter[str] = field(default_factory=Counter)
    facts: dict[str, str] = field(default_factory=dict)
    fits: list[dict[str, str | float]] = field(default_factory=list)


class Monitor:
    """Shows nothing. The command line has one that does."""

    def stage(self, description: str, total: int | None = None) -> Callable[[int], None]:
        """Begin a stage, and return the function to which to report each amount done."""
        return lambda amount: None
