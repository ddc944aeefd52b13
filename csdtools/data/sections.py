"""A section is some arrays, packed end to end and compressed. Panel files and temporary stores are made of them."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from isal import igzip_lib
from numpy.typing import NDArray

from csdtools.data.sites import Sites

_LEVEL = 2
_MAX_DEFLATE_RATIO = 1032


class DamagedError(ValueError):
    """The bytes are not what was written."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise DamagedError(what)


def pack_section(arrays: Sequence[NDArray[Any]]) -> bytes:
    """Make a gzip member that holds each array's length in bytes, and then each array, padded to eight bytes."""
    parts = [struct.pack(f"<{len(arrays)}Q", *(array.nbytes for array in arrays))]
    for array in arrays:
        parts += [array.tobytes(), bytes(-array.nbytes % 8)]
    return igzip_lib.compress(b"".join(parts), _LEVEL, igzip_lib.COMP_GZIP)


def unpack_section(section: bytes, types: Sequence[str]) -> list[NDArray[Any]]:
    """Verify a section's checksum, and return its arrays, which are flat and read-only."""
    size = min(int.from_bytes(section[-4:], "little"), _MAX_DEFLATE_RATIO * len(section))
    try:
        data = igzip_lib.decompress(section, igzip_lib.DECOMP_GZIP, bufsize=size + 1)
        arrays = []
        at = 8 * len(types)
        for length, kind in zip(struct.unpack_from(f"<{len(types)}Q", data), types, strict=True):
            require(at + length <= len(data), "an array is cut short")
            arrays.append(np.frombuffer(memoryview(data)[at : at + length], kind))
            at += length + -length % 8
    except (igzip_lib.IsalError, struct.error, ValueError) as fault:  # type: ignore[misc]  # isal's stub is wrong
        raise DamagedError(str(fault)) from None
    return arrays


def pack_lines(lines: Sequence[bytes]) -> NDArray[np.uint8]:
    return np.frombuffer(b"\n".join([*lines, b""]), np.uint8)


def unpack_lines(array: NDArray[np.uint8]) -> list[bytes]:
    return array.tobytes().split(b"\n")[:-1]


def pack_sites(sites: Sites) -> bytes:
    steps = np.diff(sites.positions, prepend=0)
    return pack_section(
        [steps.astype("<u4"), sites.spans.astype("<u4"), sites.num_alleles.astype("<i2"), pack_lines(sites.labels)]
    )


def unpack_sites(section: bytes) -> Sites:
    steps, spans, num_alleles, text = unpack_section(section, ["<u4", "<u4", "<i2", "u1"])
    labels = unpack_lines(text)
    require(len(steps) == len(spans) == len(num_alleles) == len(labels) > 0, "the sites' columns differ in length")
    ends = np.flatnonzero(text == ord("\n"))
    tabs = np.flatnonzero(text == ord("\t"))
    commas = np.flatnonzero(text == ord(","))
    require(
        np.array_equal(np.searchsorted(tabs, ends) / 2, np.arange(len(ends)) + 1), "a site lacks its ID, REF or ALT"
    )
    alts = 1 + np.searchsorted(commas, ends) - np.searchsorted(commas, tabs[1 : 2 * len(ends) : 2])
    is_right = (num_alleles == 1 + alts) | ((num_alleles == 1) & (text[ends - 1] == ord(".")))
    require(is_right.all(), "a site's alleles are miscounted")
    return Sites(np.cumsum(steps, dtype=np.int64), spans.astype(np.int64), num_alleles, labels)
