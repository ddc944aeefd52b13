"""How estimates by importance sampling are reported."""

from csdtools.base.choices import TRUSTED_ESS
from csdtools.base.runtime import Summary
from csdtools.inference.importance_sampling import Estimates


def estimate_cells(estimates: Estimates) -> list[tuple[str, str, str, str]]:
    """Format each log-likelihood, its standard error, its effective sample size, and whether that is enough."""
    rows = zip(*estimates[:3], estimates.trusted, strict=True)
    return [
        (f"{log + 0:.12g}", f"{error:.3g}", f"{ess:.0f}", "yes" if sure else "no") for log, error, ess, sure in rows
    ]


def note_trust(estimates: Estimates, summary: Summary) -> None:
    summary.counts["histories_sampled"] = estimates.samples
    if doubtful := int((~estimates.trusted).sum()):
        summary.facts["warning"] = (
            f"do not trust {doubtful} of the {len(estimates.ess)} rows: with an ESS below {TRUSTED_ESS}, the "
            "likelihood and its error are probably too low; raise --most-histories, or use fewer sequences or sites"
        )
