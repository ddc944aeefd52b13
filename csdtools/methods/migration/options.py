"""What the user chose about a fit of migration."""

from dataclasses import dataclass

from csdtools.base.choices import Method
from csdtools.inference.structured.divergence import MOST_JOINT_DEMES


@dataclass(frozen=True, kw_only=True)
class MigrationOptions:
    method: Method | None
    fits_sizes: bool
    has_sizes: bool  # The demes' relative sizes are given.
    one_rate: bool
    calibrating: bool
    haplotypes: int | None  # This many are used of each deme. By default, the more demes there are, the fewer.
    sites: int | None

    def wants_islands(self, num_demes: int) -> bool:
        """The island model is fitted if a setting belongs to it, or if the demes are too many for any other."""
        is_asked_for = self.method is not None or self.has_sizes or self.one_rate or not self.calibrating
        return is_asked_for or num_demes > MOST_JOINT_DEMES

    @property
    def likelihood(self) -> Method:
        return self.method or Method.PAC
