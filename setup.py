"""Builds the Cython extensions. Everything else is in pyproject.toml."""

import os
import platform
import sys
import sysconfig
from pathlib import Path

import pysam
from Cython.Build import cythonize
from setuptools import Extension, setup

CORE = Path("csdtools/_core")
# -ffast-math is avoided, because at link time it changes floating point for the whole process.
FLAGS = ["-O3", "-g0", "-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math", "-fno-math-errno"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] * ("CSDTOOLS_SANITIZE" in os.environ)
if SANITIZERS:
    FLAGS += [*SANITIZERS, "-O1", "-g1", "-fno-wrapv"]
INSTRUCTION_SETS = {"baseline": []}
if platform.machine() in ("x86_64", "AMD64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma", "-mpopcnt"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq", "-mfma"]
PER_INSTRUCTION_SET = "# This kernel is built once for each instruction set."  # A .pyx opens with this line.
SHARED = "csdtools._core.cython_shared"  # Cython's memoryviews are compiled once here, and not in every module.
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
    "binding": False,
}


def htslib_options():
    """Link to pysam's htslib by name, so that it is found beside the installed package and not where we were built."""
    options = {"include_dirs": pysam.get_include()}
    if sys.platform == "linux":
        options |= {
            "libraries": ["chtslib" + sysconfig.get_config_var("EXT_SUFFIX").removesuffix(".so")],
            "library_dirs": [str(Path(pysam.__file__).parent)],
            "runtime_library_dirs": ["$ORIGIN/../../../pysam"],
        }
    return options


def extension(name, source, flags=(), depends=()):
    options = htslib_options() if source.parent.name == "vcf" else {"include_dirs": []}
    options["include_dirs"].append(str(CORE / "simd"))
    return Extension(
        name,
        [str(source)],
        extra_compile_args=[*FLAGS, *flags],
        extra_link_args=SANITIZERS,
        depends=[*map(str, CORE.glob("*/*.h")), *depends],
        **options,
    )


def builds(module):
    """Yield a module as it is, or once for each instruction set. Its Cython is translated to C only once."""
    kernel = module.name.rpartition(".")[2]
    cython_source = Path(*module.name.split(".")).with_suffix(".pyx")
    if module.name == SHARED or not cython_source.read_text(encoding="utf-8").startswith(PER_INSTRUCTION_SET):
        yield module
        return
    for variant, flags in INSTRUCTION_SETS.items():
        source = Path(module.sources[0]).with_stem(f"{kernel}_{variant}")
        if not source.exists():
            source.write_text(f'#define PyInit_{kernel} PyInit_{kernel}_{variant}\n#include "{kernel}.c"\n')
        yield extension(f"{module.name}_{variant}", source, flags, module.sources)


if __name__ == "__main__":
    modules = [extension(".".join(source.with_suffix("").parts), source) for source in sorted(CORE.glob("*/*.pyx"))]
    translated = cythonize(
        [extension(SHARED, CORE / "cython_shared.c"), *modules],
        build_dir="build/cython",
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED,
        nthreads=os.process_cpu_count(),
    )
    setup(
        ext_modules=[build for module in translated for build in builds(module)],
        options={"build_ext": {"parallel": os.process_cpu_count()}},
    )
