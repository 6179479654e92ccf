from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lmadapt_rescore import Hypothesis, Rescorer
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats.data_directory import Recordings
from lmadapt_rescore.formats.nbest_input import read_nbest
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.nbest.rescoring import rescore_lists
from lmadapt_rescore.scoring.model import ExportedModel


def test_threads_that_take_turns_get_what_the_causal_command_gets(exported_model, sotu):
    whole, recordings = read_nbest(sotu / "dev" / "nbest"), Recordings.from_directory(sotu / "dev")
    calls = [[whole[index] for index in group[:8]] for group in recordings.group(whole.keys)]
    lists = NBestLists([one for call in calls for one in call], whole.symbols)
    expected = rescore_lists(ExportedModel(exported_model), lists, recordings, context="rescored")
    rescorer = Rescorer(exported_model)

    def rescore(one):
        texts = (" ".join(whole.symbols.decode(one.hypothesis(row))) for row in range(len(one)))
        hypotheses = list(map(Hypothesis, texts, one.acoustic, one.graph, one.old_lm, strict=True))
        return one.key, rescorer.rescore(hypotheses, recordings.placements[one.key].recording)

    with ThreadPoolExecutor(4) as pool:
        choices = dict(pair for turn in zip(*calls, strict=True) for pair in pool.map(rescore, turn))
    assert {key: choice.text.split() for key, choice in choices.items()} == expected.transcripts()
    for one, neural in zip(lists, expected.neural_costs, strict=True):
        np.testing.assert_allclose(choices[one.key].costs, expected.weights.costs(one, neural), atol=2e-3)


def test_context_lasts_until_its_recording_ends_and_survives_bad_input(exported_model):
    rescorer, hypotheses = Rescorer(exported_model), [Hypothesis("reform\thealth care\r\n", 2), Hypothesis("", 90)]
    alone, first = rescorer.rescore(hypotheses), rescorer.rescore(hypotheses, "call")
    assert alone.text == "reform health care" and alone.costs == pytest.approx(first.costs)
    with pytest.raises(InputError, match="finite"):
        rescorer.rescore([Hypothesis("reform", np.nan)], "call")
    assert rescorer.rescore([], "call").text == ""
    assert rescorer.rescore(hypotheses, "call").costs[0] < alone.costs[0] - 1
    rescorer.end("call")
    assert rescorer.rescore(hypotheses, "call").costs == pytest.approx(alone.costs)
