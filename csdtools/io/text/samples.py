"""Choose samples as bcftools does: a list of names or a file of them, with ^ to leave them out."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from csdtools.base.errors import InputError, UsageError
from csdtools.data.contigs import name_some
from csdtools.io.text.cells import is_comment, split_line
from csdtools.io.text.lines import read_text

_HEADINGS = {"sample", "samples", "sample_id", "sampleid", "id", "iid", "name"}


@dataclass(frozen=True)
class SampleChoice:
    """The default leaves out nobody."""

    entries: tuple[str, ...] = ()
    excluding: bool = True
    file: Path | None = None
    most: int | None = None  # If more are chosen, this many are drawn from them at random.
    seed: int = 1

    @classmethod
    def from_options(cls, names: str | None, file: str | None) -> Self:
        if names is not None and file is not None:
            raise UsageError("give --samples or --samples-file, not both")
        if names is not None:
            return cls(tuple(names.removeprefix("^").split(",")), names.startswith("^"))
        if file is not None:
            path = Path(file.removeprefix("^"))
            return cls(tuple(read_text(path).split("\n")), file.startswith("^"), path)
        return cls()

    def among(self, samples: list[str], source: str) -> list[int]:
        """The places of the chosen samples, in the order in which they were listed."""
        place = {name: i for i, name in enumerate(samples)}
        tidied = (entry if entry in place else _tidy(entry) for entry in self.entries)
        names = [name for name in tidied if name and not is_comment(name, place)]
        if self.file and names and names[0] not in place and names[0].lower().replace(" ", "_") in _HEADINGS:
            del names[0]
        if unknown := [name for name in names if name not in place]:
            raise InputError(f"{source} has no sample named {name_some(unknown)}; correct {self.file or '--samples'}")
        listed = dict.fromkeys(place[name] for name in names)
        chosen = [i for i in range(len(samples)) if i not in listed] if self.excluding else list(listed)
        if not chosen:
            raise InputError(f"no sample of {source} is left; correct {self.file or '--samples'}")
        if self.most and len(chosen) > self.most:
            return sorted(random.Random(self.seed).sample(chosen, self.most))
        return chosen


def _tidy(entry: str) -> str:
    """Remove the padding, quotes and empty cells that editors add. A name may itself hold spaces or commas."""
    cells = [cell for cell in split_line(entry) if cell]
    return cells[0] if len(cells) == 1 else entry.strip(' \t\xa0,;"')
