"""The fastest build of the HMM kernel that this processor can run."""

from importlib import import_module
from typing import TYPE_CHECKING

from .cpu import instruction_sets

INSTRUCTION_SET = instruction_sets()[0]

if TYPE_CHECKING:
    from . import hmm
else:
    hmm = import_module(f"{__package__}.hmm_{INSTRUCTION_SET}")

__all__ = ["INSTRUCTION_SET", "hmm"]
