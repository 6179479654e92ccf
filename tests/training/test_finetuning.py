import numpy as np
import pytest

from keras_lmadapt import Corpus, TrainedModel, finetune
from keras_lmadapt.cli import main
from lmadapt_export.exporting import export
from tests.planted import random_model

IN_DOMAIN = "the sea1 of sea2\nin a sea3\n" * 100


@pytest.mark.parametrize(("part", "architecture"), [("lhn", ("context", "fast")), ("lhuc", ("factorized", "paper"))])
def test_a_new_layer_alone_is_trained_and_exports(planted, tmp_path, part, architecture):
    model = random_model(planted, *architecture)
    (tmp_path / "text").write_text(IN_DOMAIN)
    text = Corpus.read(tmp_path / "text", model.vocabulary)
    finetune(model, text, text, tmp_path / "adapted", part, epochs=3)
    adapted = TrainedModel.load(tmp_path / "adapted")
    assert adapted.training["best"]["perplexity"] < 0.99 * adapted.training["history"][0]["perplexity"]
    old, new = model.network, adapted.network
    for mine, theirs in [
        (new.lstms[0], old.lstms[0]),
        (new.adaptation.inner, old.adaptation),
        (new.input_table, old.input_table),
    ]:
        np.testing.assert_array_equal(mine.get_weights()[0], theirs.get_weights()[0])
    assert export(adapted, tmp_path / "exported") < 1e-4


def test_it_stops_before_it_overfits(command, trained_model, sotu, tmp_path):
    (tmp_path / "text").write_text("the the the of of\n" * 300)
    options = ["--valid", sotu / "valid.txt.gz", "--out", tmp_path / "adapted"]
    assert command(main, "finetune", trained_model, tmp_path / "text", *options).status == 0
    before, after = TrainedModel.load(trained_model), TrainedModel.load(tmp_path / "adapted")
    assert [record["epoch"] for record in after.training["history"]] == [0, 1, 2]
    np.testing.assert_array_equal(after.network.output_table.vectors, before.network.output_table.vectors)


def test_a_rescorers_output_serves_as_text(command, trained_model, tmp_path):
    (tmp_path / "text").write_text("".join(f"u{index} we want more health reform\n" for index in range(200)))
    assert command(main, "finetune", trained_model, tmp_path, "--out", trained_model).refused("another output")
    assert command(main, "finetune", trained_model, tmp_path, "--out", tmp_path / "adapted", "--epochs=2").status == 0
    first, *_, last = TrainedModel.load(tmp_path / "adapted").training["history"]
    assert (last["tokens"], last["oovs"]) == (20 * 6, 0) and last["perplexity"] < first["perplexity"] / 2
