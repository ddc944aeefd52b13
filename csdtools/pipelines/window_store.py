"""Windows that wait in a temporary file, so that memory follows a window and not a chromosome."""

import os
import pickle
from collections.abc import Iterator
from typing import IO

from ..likelihood.data import Window


class WindowStore:
    """Several may share one file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._places = file, list[int]()
        self.sites = self.loci = 0

    def add(self, window: Window) -> None:
        self._places.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(window, self._file, pickle.HIGHEST_PROTOCOL)
        self.sites, self.loci = self.sites + len(window.gaps), self.loci + window.gaps.loci

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, number: int) -> Window:
        self._file.seek(self._places[number])
        window: Window = pickle.load(self._file)
        return window

    def __iter__(self) -> Iterator[Window]:
        return map(self.__getitem__, range(len(self)))
