from ..arrays import Float64, Int32
from .mosaics import Mosaics
from .orders import Orders

def background_odds(mosaics: Mosaics, left: Orders, right: Orders, markers: Int32) -> Float64: ...
