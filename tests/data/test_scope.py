import pytest

from csdtools.base.errors import InputError
from csdtools.data.contigs import ContigNames
from csdtools.data.genetic_map import ONE_CM_PER_MB
from csdtools.data.scope import Scope
from csdtools.io.text.genetic_map import GeneticMap


def map_of_last(tmp_path, contigs):
    (tmp_path / "map").write_text("pos chr cM\n1 1 0\n1000 1 0.1\n")
    return Scope(maps=GeneticMap(tmp_path / "map"), names=ContigNames(contigs)).map_of(contigs[-1])


@pytest.mark.parametrize("contigs", [["1", "chrY"], ["1", "chrM"], ["23", "24"], ["23", "26"]])
def test_y_and_the_mitochondria_need_no_map(tmp_path, contigs):
    assert map_of_last(tmp_path, contigs) is ONE_CM_PER_MB


@pytest.mark.parametrize("contigs", [["1", "2"], ["1", "X"], ["24"], ["23", "27", "24"]])
def test_other_chromosomes_need_one(tmp_path, contigs):
    with pytest.raises(InputError, match="has no map for"):
        map_of_last(tmp_path, contigs)
