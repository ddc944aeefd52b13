from csdtools.data.arrays import Float64, Int8, Int32, Int64

class Forward:
    def __init__(self, partition: object, tables: object) -> None: ...  # a Partition and Tables of the model
    def advance(
        self,
        values: Float64,
        donors: Int32,
        shares: Float64,
        query: Int8,
        first: int,
        end: int,
        extra: Int8 | None = None,
        trace: Float64 | None = None,
        edges: Int64 | None = None,
    ) -> tuple[float, float]: ...
