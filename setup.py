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
# -ffast-math is avoided: at link time it changes floating point for the whole process.
FLAGS = ["-O3", "-g0", "-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math", "-fno-math-errno"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] * ("CSDTOOLS_SANITIZE" in os.environ)
if SANITIZERS:
    FLAGS += [*SANITIZERS, "-O1", "-g1", "-fno-wrapv"]
INSTRUCTION_SETS = {"baseline": []}
if platform.machine() in ("x86_64", "AMD64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma", "-mpopcnt"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq", "-mfma"]
PER_INSTRUCTION_SET = {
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
}
USING_HTSLIB = {"vcf_editing", "vcf_input", "vcf_output", "vcf_swapping"}
SHARED = "csdtools._core.cython_shared"  # Cython's memoryviews, compiled once and not in every module
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}


def htslib_options():
    """Link to pysam's htslib by name, so that it is found beside the installed package and not where we were built."""
    library = "chtslib" + sysconfig.get_config_var("EXT_SUFFIX").removesuffix(".so")
    options = {"include_dirs": [str(CORE), *pysam.get_include()]}
    if sys.platform == "linux":
        options |= {
            "libraries": [library],
            "library_dirs": [str(Path(pysam.__file__).parent)],
            "runtime_library_dirs": ["$ORIGIN/../../pysam"],
        }
    return options


def extension(source, variant=None):
    name = f"{source.stem}_{variant}" if variant else source.stem
    options = htslib_options() if source.stem in USING_HTSLIB else {"include_dirs": [str(CORE)]}
    module = Extension(
        f"csdtools._core.{name}",
        [str(source)],
        extra_compile_args=FLAGS + INSTRUCTION_SETS.get(variant, []),
        extra_link_args=SANITIZERS,
        depends=[str(header) for header in CORE.glob("*.h")],
        **options,
    )
    return translated(module, variant or "portable")


def translated(module, folder):
    return cythonize(
        module, build_dir=f"build/cython/{folder}", compiler_directives=DIRECTIVES, shared_utility_qualified_name=SHARED
    )[0]


shared = Extension(SHARED, ["csdtools/_core/cython_shared.c"], extra_compile_args=FLAGS, extra_link_args=SANITIZERS)
setup(
    ext_modules=[translated(shared, "portable")]
    + [
        extension(source, variant)
        for source in sorted(CORE.glob("*.pyx"))
        for variant in (INSTRUCTION_SETS if source.stem in PER_INSTRUCTION_SET else [None])
    ],
    options={"build_ext": {"parallel": os.cpu_count()}},
)
