"""Fitting LDA to a corpus."""

import math
import time
from collections.abc import Collection

import numpy as np
from scipy import sparse
from sklearn.decomposition import LatentDirichletAllocation

from keras_lmadapt.corpus import Corpus
from keras_lmadapt.layers import TopicFeatures
from lmadapt_rescore.arrays import Ints, offsets_of, ranges
from lmadapt_rescore.vocabulary import UNKNOWN

_SENTENCES_PER_RUN = 10  # for text with no documents, as in the paper
_MAX_DOCUMENT_TOKENS = 1000  # a longer one covers several topics
_MAX_DOCUMENTS = 10_000
_MAX_DOCUMENT_SHARE = 0.25  # a word in more of the documents than this says nothing about their topic
_MAX_STOP_WORD_SHARE = 0.2  # of the vocabulary: in a small one every word is in most documents
_MIN_DOCUMENTS_PER_WORD = 3
_MAX_TOPIC_WORDS = 20_000
_BATCH_DOCUMENTS = 256
_UPDATES = 60


def count_words(corpus: Corpus, rng: np.random.Generator) -> sparse.csr_array:
    """Word counts, `(documents, vocabulary)`, of a bounded sample of the documents."""
    if len(corpus.document_offsets) > 2:
        offsets = corpus.pieces(corpus.cuts_every(_MAX_DOCUMENT_TOKENS))
    else:
        offsets = corpus.pieces(np.arange(_SENTENCES_PER_RUN - 1, corpus.document_offsets[-1], _SENTENCES_PER_RUN))
    offsets = corpus.sentence_offsets[offsets]
    chosen = rng.permutation(len(offsets) - 1)[:_MAX_DOCUMENTS]
    lengths = np.diff(offsets)[chosen]
    words = corpus.tokens[ranges(offsets[chosen], lengths)]
    counts = sparse.csr_array((np.ones(len(words)), words, offsets_of(lengths)), (len(chosen), len(corpus.vocabulary)))
    counts.sum_duplicates()
    return counts


def choose_topic_words(counts: sparse.csr_array, stop_words: Ints) -> Ints:
    """The ids of the words that are neither stop words, nor in most documents, nor in very few."""
    documents = np.bincount(counts.indices, minlength=counts.shape[1])
    documents[: UNKNOWN + 1] = 0
    documents[stop_words[stop_words >= 0]] = 0
    commonest_first = np.argsort(-documents, kind="stable")
    too_common = min(
        int(np.count_nonzero(documents > _MAX_DOCUMENT_SHARE * counts.shape[0])),
        int(_MAX_STOP_WORD_SHARE * np.count_nonzero(documents)),
    )
    fewest = min(_MIN_DOCUMENTS_PER_WORD, int(documents.max()))
    common_enough = max(int(np.sum(documents >= fewest)), too_common + 1)
    return np.sort(commonest_first[too_common:common_enough][:_MAX_TOPIC_WORDS])


def fit_lda(
    counts: sparse.csr_array, topics: int, rng: np.random.Generator, deadline: float = math.inf
) -> LatentDirichletAllocation:
    """Online LDA, stopping early when `time.monotonic()` passes `deadline`."""
    documents = counts.shape[0]
    lda = LatentDirichletAllocation(
        topics,
        learning_decay=0.6,
        learning_offset=1.0,
        batch_size=_BATCH_DOCUMENTS,
        total_samples=documents,
        random_state=int(rng.integers(2**31)),
    )
    for _ in range(_UPDATES):
        lda.partial_fit(counts[rng.permutation(documents)[:_BATCH_DOCUMENTS]])
        if time.monotonic() > deadline:
            break
    return lda


def fit_topics(
    corpus: Corpus,
    topics: int = 50,
    window: int = 200,
    per_word: bool = False,
    stop_words: Collection[str] = (),
    seed: int = 0,
    deadline: float = math.inf,
) -> TopicFeatures:
    """Fit LDA to the corpus, and return the layer that infers topics with it. See `TopicFeatures` and `fit_lda`."""
    rng = np.random.default_rng(seed)
    counts = count_words(corpus, rng)
    words = choose_topic_words(counts, corpus.vocabulary.encode(stop_words))
    lda = fit_lda(counts[:, words], topics, rng, deadline)
    layer = TopicFeatures(len(corpus.vocabulary), len(words), topics, window, per_word)
    layer.set_topics(words, lda.exp_dirichlet_component_)
    return layer
