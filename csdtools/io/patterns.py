"""Files of one chromosome each, which a pattern such as panel.chr{chrom}.bcf names."""

import glob
import re
from pathlib import Path

from csdtools.base.errors import InputError
from csdtools.data.contigs import ContigNames

WILDCARD = "{chrom}"


class FilePattern:
    def __init__(self, pattern: Path) -> None:
        parts = str(pattern).split(WILDCARD)
        shape = re.compile(re.escape(parts[0]) + "([^/]+)" + r"(?:\1)".join(map(re.escape, parts[1:])))
        names = sorted(glob.glob("*".join(map(glob.escape, parts))))  # noqa: PTH207
        self._paths = {match[1]: Path(name) for name in names if (match := shape.fullmatch(name))}
        self._contigs = ContigNames(self._paths)
        if not self._paths:
            raise InputError(f"no file fits {pattern}; check the pattern, in which {WILDCARD} stands for a chromosome")

    def find(self, contig: str, siblings: ContigNames) -> Path | None:
        name = self._contigs.find(contig, siblings)
        return self._paths[name] if name else None
