"""A list that lives in a temporary file, so that only one item at a time is in memory."""

import os
import pickle
from collections.abc import Iterator
from typing import IO


class Spool[Item]:
    """Several spools may share one file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places = list[int]()

    def add(self, item: Item) -> None:
        self._places.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, number: int) -> Item:
        self._file.seek(self._places[number])
        item: Item = pickle.load(self._file)
        return item

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))
