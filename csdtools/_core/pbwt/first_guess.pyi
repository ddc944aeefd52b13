from csdtools.data.arrays import Int32, UInt32

def guess_phase(
    bits: UInt32, free: UInt32, unknown: UInt32, members: Int32, guessed: UInt32, sorted_on: UInt32
) -> None: ...
