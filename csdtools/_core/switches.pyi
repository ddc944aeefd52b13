from enum import IntEnum

from ..arrays import Int8, Int32, Int64, UInt8

class Relation(IntEnum):
    AS_TRUE = 0
    TURNED = 1
    UNKNOWN = 2
    HOMOZYGOUS = 3

class Tally(IntEnum):
    LINKS = 0
    SWITCHES = 1
    FLIPS = 2

class Switches:
    tallies: Int64
    confidence: Int64
    def __init__(self, samples: int) -> None: ...
    def restart(self) -> None: ...
    def add(self, relations: Int8, sets: Int32, is_anchor: UInt8, chances: UInt8) -> None: ...
