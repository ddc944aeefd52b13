"""The fastest builds of the HMM kernels that this processor can run. Each is loaded when it is first asked for."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from .cpu import instruction_sets

INSTRUCTION_SET = instruction_sets()[0]

if TYPE_CHECKING:
    from . import beam, coalescence, crossovers, forward, hmm, importance, levels, pair, sampling, skipping, tracing

__all__ = [
    "INSTRUCTION_SET",
    "beam",
    "coalescence",
    "crossovers",
    "forward",
    "hmm",
    "importance",
    "levels",
    "pair",
    "sampling",
    "skipping",
    "tracing",
]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return import_module(f"{__package__}.{name}_{INSTRUCTION_SET}")
