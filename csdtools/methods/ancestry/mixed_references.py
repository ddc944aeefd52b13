"""Find the samples of the panel that are themselves admixed, or are in the wrong deme."""

from collections.abc import Callable, Iterator

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import WORD, Bool, Float64, Int8, Int64, UInt32, unpack_words
from csdtools.methods.ancestry.copying import CopyingModel, Evidence, WindowPainter, WindowPanel
from csdtools.methods.ancestry.reading import haplotypes_of
from csdtools.methods.ancestry.tracts import CLEAR_GAIN, BinSpacing, Mixture, TractChains

_SUSPECTS = 4  # This many of each deme are painted, with any more that lie far out.
_FAR_OUT = 3.5  # In standard deviations.
_MOST_SUSPECTS = 0.4
_CONTROLS = 3
_LEAST_EXCESS = 0.1  # A mixed sample has this much more of other demes than is usual in its own.
_LEAST_MORGANS = 0.04  # It must also have this length of them, or hardly any of its own. Less may be an old migrant's.
_LEAST_OWN_SHARE = 0.25
_SCREENED_ALLELES = 2**22  # So many are looked at in each window.
_SAMPLES_AT_ONCE = 32

type WindowPanels = Callable[[], Iterator[WindowPanel]]


def find_mixed_references(
    panels: WindowPanels, demes: Int8, spacing: BinSpacing, model: CopyingModel, workers: Workers
) -> dict[int, Float64]:
    """Give each mixed sample with its shares of the demes.

    To paint a whole panel would take far longer than to paint most targets. So allele frequencies choose the suspects,
    and typical samples of each deme are painted with them.
    """
    leanings = _leanings(panels(), demes, len(model.shares))
    chosen = [_suspects_and_controls(leanings, demes, deme) for deme in range(len(model.shares))]
    samples = np.unique(np.concatenate([np.concatenate(pair) for pair in chosen]))
    shares = np.zeros((len(demes), len(model.shares)))
    gains = np.zeros(len(demes))
    for batch in np.array_split(samples, -(-len(samples) // _SAMPLES_AT_ONCE)):
        painters = (WindowPainter(panel, panel.held_out(haplotypes_of(batch)), workers) for panel in panels())
        chains = TractChains(Evidence.join(painter.evidence(model) for painter in painters), spacing, workers)
        mixture = Mixture.even(len(model.shares), concentration=1)
        proportions = chains.fit_own_proportions(mixture, mixture.proportions)
        pure = np.eye(len(model.shares))[demes[batch]] + 1e-20
        gains[batch] = chains.log_likelihoods(mixture, proportions) - chains.log_likelihoods(mixture, pure)
        shares[batch] = chains.decode(mixture, proportions).shares
    mixed: dict[int, Float64] = {}
    for deme, (suspects, controls) in enumerate(chosen):
        usual = np.quantile(shares[controls, deme], 0.5, method="higher")
        excess = usual - shares[suspects, deme]
        is_long = (2 * spacing.lengths.sum() * excess > _LEAST_MORGANS) | (shares[suspects, deme] < _LEAST_OWN_SHARE)
        is_mixed = (excess > _LEAST_EXCESS) & is_long & (gains[suspects] > CLEAR_GAIN)
        mixed |= {sample: shares[sample] for sample in suspects[is_mixed].tolist()}
    return dict(sorted(mixed.items()))


def _leanings(panels: Iterator[WindowPanel], demes: Int8, num_demes: int) -> Float64:
    """Return [sample, deme]: the product of a sample's alleles with a deme's frequencies, both less the panel's."""
    products = np.zeros((2 * len(demes), num_demes))
    for panel in panels:
        window = panel.window
        stride = -(-window.panel.size * WORD // _SCREENED_ALLELES)
        alleles = _thinned(window.panel, stride)
        by_word = np.pad(window.frequencies, (0, -len(window.frequencies) % WORD)).reshape(-1, WORD)
        centred = alleles - by_word[::stride].ravel().astype(np.float32)
        centred[~window.is_donor] = 0
        if window.panel_unknown is not None:
            centred[_thinned(window.panel_unknown, stride)] = 0
        weights = (np.repeat(demes, 2) == np.arange(num_demes)[:, None]) / panel.sizes.clip(1)[:, None]
        products += centred @ (weights.astype(np.float32) @ centred).T
    return products[::2] + products[1::2]


def _thinned(words: UInt32, stride: int) -> Bool:
    """Unpack every so many words of each haplotype."""
    kept = np.ascontiguousarray(words[:, ::stride])
    return unpack_words(kept, WORD * kept.shape[1])


def _suspects_and_controls(leanings: Float64, demes: Int8, deme: int) -> tuple[Int64, Int64]:
    samples = np.flatnonzero(demes == deme)
    toward_others = np.delete(leanings[samples] - leanings[samples, deme, None], deme, axis=1)
    deviations = toward_others - np.median(toward_others, axis=0)
    scores = (deviations / (1.48 * np.median(np.abs(deviations), axis=0) + 1e-9)).max(axis=1)
    ranked = samples[np.argsort(-scores, kind="stable")]
    count = min(max(int(np.count_nonzero(scores > _FAR_OUT)), _SUSPECTS), int(_MOST_SUSPECTS * len(samples)))
    middle = max((len(samples) - _CONTROLS + 1) // 2, count)
    return ranked[:count], ranked[middle : middle + _CONTROLS]
