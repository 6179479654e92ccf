"""What `--job` needs to know of a command line."""

from argparse import Namespace
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from lmadapt_rescore.formats.data_directory import Recordings
from lmadapt_rescore.jobs import Job, fingerprint, share_out
from lmadapt_rescore.lattices.collection import Lattices
from lmadapt_rescore.mixtures.ensemble import LanguageModel
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.ngram.model import NgramModel
from lmadapt_rescore.scoring.description import checksum
from lmadapt_rescore.tuning.weights import Weights

_SEARCH_OPTIONS = ("context", "mbr", "normalize", "old_lm_backoff", "backward_beam", "ctm")
_PRUNING_OPTIONS = ("beam", "max_ngram_order", "max_active", "max_arcs")


def job_of(
    arguments: Namespace,
    lms: Sequence[LanguageModel],
    source: NBestLists | Lattices,
    weights: Weights,
    recordings: Recordings,
    ignored: Collection[str],
) -> Job:
    number, count = arguments.job
    owners = share_out(recordings.group(source.keys), source.sizes, count)

    def content() -> Iterator[object]:
        yield [getattr(arguments, name, None) for name in (*_SEARCH_OPTIONS, *_PRUNING_OPTIONS)]
        yield count, weights, arguments.weights == "auto", ignored, recordings.placements, recordings.context_text
        for lm in *lms, source.old_ngram:
            yield lm and (checksum(lm.path) if isinstance(lm, NgramModel) else lm.description)
        yield source.symbols.words
        yield from chain.from_iterable(vars(source[index]).values() for index in range(len(source)))

    return Job(arguments.out, number, count, fingerprint(content()), owners)
