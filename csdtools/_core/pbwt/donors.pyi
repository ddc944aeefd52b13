from csdtools.data.arrays import Bool, Int32, UInt32

class MatchIndex:
    def __init__(
        self,
        panel: UInt32,
        panel_unknown: UInt32 | None,
        members: Int32,
        queries: UInt32,
        query_unknown: UInt32,
        thorough: Bool | None = None,
    ) -> None: ...

class DonorChooser:
    def __init__(self, index: MatchIndex, slots: int) -> None: ...
    def choose(self, query: int, excluded_sample: int, donors: Int32) -> None: ...
