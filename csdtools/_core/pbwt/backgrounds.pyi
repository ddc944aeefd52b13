from csdtools._core.pbwt.mosaics import Mosaics
from csdtools._core.pbwt.orders import Orders
from csdtools.data.arrays import Float64, Int32

def background_odds(mosaics: Mosaics, left: Orders, right: Orders, markers: Int32) -> Float64: ...
