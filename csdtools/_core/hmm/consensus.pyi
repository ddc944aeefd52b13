from csdtools.data.arrays import Float32, Int32, UInt16, UInt32

def follow_votes(
    haplotypes: UInt32, heterozygotes: UInt32, known: UInt32, tied: UInt32, votes: UInt16, passes: int
) -> tuple[Int32, Float32]: ...
