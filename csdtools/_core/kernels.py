"""The fastest builds of the HMM kernels that this processor can run."""

from importlib import import_module
from typing import TYPE_CHECKING

from .cpu import instruction_sets

INSTRUCTION_SET = instruction_sets()[0]

if TYPE_CHECKING:
    from . import beam, hmm, pair, tracing
else:
    beam, hmm, pair, tracing = (
        import_module(f"{__package__}.{name}_{INSTRUCTION_SET}") for name in ("beam", "hmm", "pair", "tracing")
    )

__all__ = ["INSTRUCTION_SET", "beam", "hmm", "pair", "tracing"]
