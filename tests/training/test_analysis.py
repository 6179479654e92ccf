import numpy as np
import pytest
from scipy.special import expit

from keras_lmadapt import Corpus, LanguageModel, TrainedModel, fit_topics, plots
from keras_lmadapt.cli import main
from keras_lmadapt.layers import SharedFactorsAdaptation
from tests.planted import TOPIC_WORDS, planted_text, random_model


@pytest.fixture(scope="module")
def folder(planted, tmp_path_factory):
    """Has `model`, and a `text` whose first document turns from the sea to the law."""
    folder, size = tmp_path_factory.mktemp("analysis"), len(planted.vocabulary)
    topics = fit_topics(planted, topics=3, window=4)
    network = LanguageModel(size, 8, adaptation=SharedFactorsAdaptation(size, 5), topic_features=topics)
    TrainedModel.of(network, planted).save(folder / "model")
    (folder / "text").write_text("sea1 sea2\nlaw1 law2 law3 law4\n\nfarm1\n")
    return folder


def test_topics_and_their_course_through_a_text(command, folder):
    listed = [line.split() for line in command(main, "topics", folder / "model", "--words=12").out.splitlines()]
    assert sorted(sorted(words) for _, *words in listed) == sorted(map(sorted, TOPIC_WORDS))
    names = {topic: word.rstrip("0123456789") for topic, word, *_ in listed}
    rows = [line.split() for line in command(main, "topics", folder / "model", folder / "text").out.splitlines()]
    assert [f"{row[0]} {row[1]} {names[row[2].split(':')[0]]}" for row in rows] == ["1 1 sea", "1 2 law", "2 1 farm"]


def test_the_heat_map_shows_the_gates_of_the_topics_above_it(folder):
    model = TrainedModel.load(folder / "model")
    figure = plots.heat_maps(model, Corpus.read(folder / "text", model.vocabulary))
    topics, factors = (np.asarray(axes.images[0].get_array()).T for axes in figure.axes if axes.images)
    kernel, bias = model.network.adaptation.gate.get_weights()
    assert topics.shape == (3, 3)
    np.testing.assert_allclose(factors, expit(topics @ kernel + bias), atol=1e-6)


def test_a_sweep_trains_each_value_once(command, tmp_path):
    (tmp_path / "text").write_text(planted_text(30))
    texts = [tmp_path / "text", "--valid", tmp_path / "text", "--out", tmp_path / "sweep"]
    options = [*texts, "--adaptation=lhn", "--hidden=8", "--topics=2", "--epochs=1", "--vary"]
    first, second = (command(main, "sweep", *options, "lhn-size", *sizes) for sizes in (["4"], ["4", "8"]))
    assert second.out.startswith(first.out) and second.err.count("Epoch 1/1") == 1
    narrow, tied = (line.split("\t") for line in second.out.splitlines()[1:])
    words, lstm = 46, 4 * 8 * 17
    assert [narrow[:2], tied[:2]] == [["4", str(words * 13 + lstm + 4 * 11)], ["8", str(words * 9 + lstm + 8 * 11)]]
    measured = command(main, "perplexity", tmp_path / "sweep" / "lhn-size-4", tmp_path / "text").out
    assert measured.split()[1] == narrow[2]
    assert command(main, "sweep", *options, "factors", "0").refused("--factors")
    assert command(main, "sweep", *options, "colour", "1").refused("topics")


def test_the_plot_command(command, folder, trained_model, planted, tmp_path):
    out = ["--out", tmp_path / "plot.svg"]
    for arguments, label in [
        (["curves", trained_model], str(trained_model)),
        (["pca", folder / "model", "--text", folder / "text"], "Factor weights"),
    ]:
        assert command(main, "plot", *arguments, *out).status == 0
        assert label in (tmp_path / "plot.svg").read_text()
    assert command(main, "plot", "curves", trained_model, folder / "model", *out).refused(folder, "no record")
    assert command(main, "plot", "pca", trained_model, *out).refused("--text")
    random_model(planted, "none").save(tmp_path / "plain")
    assert command(main, "topics", tmp_path / "plain").refused("no topics")
