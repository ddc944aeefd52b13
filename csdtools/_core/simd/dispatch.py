"""Choose among the builds of a kernel, which setup.py compiles once for each instruction set."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from csdtools._core.simd.cpu import instruction_sets

INSTRUCTION_SET = instruction_sets()[0]


def fastest_build(package: str, kernel: str) -> ModuleType:
    """Load the fastest build that this processor can run. A package uses this as its `__getattr__`."""
    name = f"{package}.{kernel}_{INSTRUCTION_SET}"
    if not find_spec(name):
        raise AttributeError(kernel)
    return import_module(name)
