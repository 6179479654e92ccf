"""Limits and defaults for n-best lists. Nothing is imported here, so that `--help` is quick."""

MAX_HYPOTHESES = 100_000  # of one utterance
MAX_HYPOTHESIS_WORDS = 10_000
BACKWARD_BEAM = 4.0  # on a dev set, it keeps a tenth of 100-best lists and costs no accuracy
