"""Act on what a source says of its own records and calls, in FILTER and FORMAT, once it has been read to its end."""

from collections import Counter
from functools import partial

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Summary
from csdtools.data.arrays import Bool
from csdtools.data.contigs import name_some
from csdtools.data.sites import PASSING
from csdtools.data.spans import WHOLE_CONTIG
from csdtools.data.store import GenotypeStore
from csdtools.qc.tagged_calls import NEARLY_ALL, TagSurvey

_MANY_DOUBTS = 0.2  # A sample is shallow if this share of its calls is doubtful, as at a depth of about 12.
_MOSTLY_DOUBTS = 0.75  # This is so below a depth of about 6, where a tenth of the heterozygotes are missed.
_FEWEST_DOUBTS = 10
# Minimac marks typed sites in FILTER, and DeepVariant marks those that it found to be 0/0.
_KNOWN_LABELS = PASSING | {b"GENOTYPED", b"GENOTYPED_ONLY", b"RefCall"}


def heed_annotations(store: GenotypeStore, summary: Summary) -> None:
    _judge_filters(store, summary)
    _find_shallow_samples(store, summary)
    if any(contig.has_tags for contig in store.contigs.values()):
        batches = (batch for name in store.contigs for batch in store.batches(name, WHOLE_CONTIG))
        survey = TagSurvey(batches, len(store.samples))
        for name in [name for name, contig in store.contigs.items() if contig.has_tags]:
            store.rewrite(name, partial(survey.mend, counts=summary.counts))


def require_trusted_calls(store: GenotypeStore) -> None:
    """For a method that counts differences, refuse samples that have too few reads, and take the rest as called."""
    if len(shallow := np.flatnonzero(_has_doubts(store, _MOSTLY_DOUBTS))):
        raise InputError(
            f"{store.name} has too few reads for the calls of {name_some([store.samples[i] for i in shallow])}, whose "
            "heterozygotes would be missed; leave out those samples, or impute them with csd-impute first"
        )
    store.shallow[:] = False


def _has_doubts(store: GenotypeStore, share: float) -> Bool:
    nothing = np.zeros((2, len(store.samples)), np.int64)
    sure, doubtful = sum((contig.sure_and_doubtful for contig in store.contigs.values()), nothing)
    return np.asarray((doubtful >= _FEWEST_DOUBTS) & (doubtful > share * (sure + doubtful)))


def _find_shallow_samples(store: GenotypeStore, summary: Summary) -> None:
    store.shallow = _has_doubts(store, _MANY_DOUBTS)
    if store.uses_likelihoods:
        summary.counts["samples_with_shallow_reads"] += int(store.shallow.sum())


def _judge_filters(store: GenotypeStore, summary: Summary) -> None:
    """A FILTER that would leave hardly any records is only a label. The commonest names are forgiven first."""
    statuses = Counter[bytes]()
    for contig in store.contigs.values():
        statuses.update(contig.filters)
    names = Counter[bytes]()
    for status, records in statuses.items():
        names.update(dict.fromkeys(status.split(b";"), records))
    common = {name for name, records in names.items() if 2 * records > statuses.total()}
    for labels in set(), common, set(names):
        passing = {status for status in statuses if _KNOWN_LABELS.union(labels).issuperset(status.split(b";"))}
        failed = sum(records for status, records in statuses.items() if status not in passing)
        if failed <= NEARLY_ALL * statuses.total():
            break
    store.passing = PASSING | passing
    summary.counts["records_that_fail_filter"] += failed
    if forgiven := sorted(name.decode(errors="replace") for name in labels - _KNOWN_LABELS):
        summary.facts["filter"] = f"nearly every record of {store.name} fails, so {name_some(forgiven)} was ignored"
