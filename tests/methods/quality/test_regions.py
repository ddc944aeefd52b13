import pytest

from csdtools.data.quality import RegionQuality
from csdtools.data.spans import Span
from csdtools.methods.quality.regions import cut, mark_sparse


@pytest.mark.parametrize(
    ("extent", "regions"),
    [
        ((0, 0), [(0, 0)]),
        ((0, 200), [(0, 100), (101, 200)]),
        ((100, 201), [(100, 100), (101, 200), (201, 201)]),
        ((101, 150), [(101, 150)]),
    ],
)
def test_regions_end_at_multiples_of_their_width(extent, regions):
    assert cut(Span(*extent), 100) == regions


def test_a_region_needs_typed_sites_only_as_far_as_the_panel_has_sites():
    counts = [(100, 1000)] * 5 + [(10, 1000), (9, 1000), (0, 1000), (0, 0), (1, 100)]
    regions = [RegionQuality("1", 1, 100, typed, typed, panel, 1, 0.3, 0) for typed, panel in counts]
    assert [number for number, region in enumerate(mark_sparse(regions)) if region.has_too_few] == [6, 7]
