import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf

from keras_lmadapt import Corpus, Evaluator, LanguageModel, TrainedModel
from keras_lmadapt.layers import Adaptation
from lmadapt_export.cli import main
from lmadapt_export.exporting import export
from lmadapt_rescore import Hypothesis, Rescorer
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.scoring.context import ContextReader, first_pass_starts
from lmadapt_rescore.scoring.endings import EndingKeeper
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.scoring.sentences import score_sentences
from lmadapt_rescore.scoring.trie import token_costs
from tests.planted import ARCHITECTURES, planted_text, random_model

REPOSITORY = Path(__file__).parents[2]


def operators(folder):
    graphs = {path.name: onnx.load(path, load_external_data=False).graph for path in folder.glob("*.onnx")}
    return {name: sorted((node.domain, node.op_type) for node in graph.node) for name, graph in graphs.items()}


@pytest.fixture(scope="module", params=ARCHITECTURES, ids="-".join)
def exported(request, planted, tmp_path_factory):
    model = random_model(planted, *request.param, layers=2 if request.param[0] in ("context", "lhn") else 1)
    export(model, folder := tmp_path_factory.mktemp("exported"))
    return model, folder


def test_only_standard_operators_and_no_loop(exported):
    for domain, name in (operator for graph in operators(exported[1]).values() for operator in graph):
        assert domain == "" and onnx.defs.has(name) and name not in ("Loop", "Scan", "If")
    for path in exported[1].glob("*.onnx"):
        onnx.checker.check_model(path)


def test_costs_with_context_equal_keras(exported, tmp_path):
    model, folder = exported
    evaluator, expected, sentences, recordings = Evaluator(model.network), [], [], []
    for seed, count in enumerate([3, 1, 9]):
        (tmp_path / "text").write_text(text := planted_text(count, seed, sentences=2).replace("\n\n", "\n"))
        for _, scores, log_z in evaluator.token_scores(Corpus.read(tmp_path / "text", model.vocabulary)):
            expected += list(log_z - scores)
        recordings.append(list(range(len(sentences), len(sentences) + 2 * count)))
        sentences += [model.vocabulary.encode(line.split()) for line in text.splitlines()]
    scorer, rows = ExportedModel(folder, exact=True).scorer, np.arange(len(sentences))
    starts = first_pass_starts(scorer, recordings, sentences)
    costs = token_costs(scorer, starts, rows, np.concatenate(sentences), np.array(list(map(len, sentences))))
    np.testing.assert_allclose(costs, expected, atol=1e-4)

    # A sentence at a time, with the states passed from call to call, as `--context rescored` reads.
    reader = ContextReader(scorer.description, 2)
    reader.begin(scorer)
    for earlier, utterance in zip(recordings[2], recordings[2][1:], strict=False):
        for name, array in reader.read(scorer, np.array([1]), [[sentences[earlier]]]).items():
            np.testing.assert_allclose(array[0], starts[name][utterance], atol=1e-5)


def test_a_winners_kept_state_is_what_reading_it_again_gives(exported, monkeypatch):
    rng, words = np.random.default_rng(0), [*exported[0].vocabulary.words[2:6], "[noise]"]
    texts = [[" ".join(rng.choice(words, rng.integers(6))) for _ in range(20)] for _ in range(12)]
    lists = [[Hypothesis(text, 30 * rng.random()) for text in own] for own in texts]
    rescorer, after, found = Rescorer(exported[1]), EndingKeeper.after, []
    monkeypatch.setattr(EndingKeeper, "after", lambda *arguments: found.append(after(*arguments)) or found[-1])
    kept = [rescorer.rescore(hypotheses, "kept").costs for hypotheses in lists]
    assert found and all(found)
    monkeypatch.setattr(EndingKeeper, "after", lambda *_: None)
    np.testing.assert_allclose(kept, [rescorer.rescore(hypotheses, "read").costs for hypotheses in lists], atol=1e-4)


def test_each_matrix_is_stored_once(trained_model, exported_model):
    parameters = sum(part.count_params() for part in TrainedModel.load(trained_model).parts)
    size = sum(path.stat().st_size for path in exported_model.iterdir() if path.name != "words.txt")
    assert 4 * parameters < size < 1.3 * 4 * parameters


def test_a_reloaded_model_exports_the_same(command, planted, tmp_path):
    model = random_model(planted, "lhuc")
    export(model, tmp_path / "direct")
    model.save(tmp_path / "model")
    assert command(main, tmp_path / "model", tmp_path / "reloaded").status == 0
    assert operators(tmp_path / "reloaded") == operators(tmp_path / "direct")
    assert command(main, tmp_path / "model", tmp_path / "model").refused("already holds a trained model")
    assert command(main, tmp_path / "direct", tmp_path / "again").refused("direct", "no trained model")


class MixesPositions(Adaptation):
    def call(self, hidden, topics):
        return hidden - keras.ops.mean(hidden, axis=0)


class HasNoOnnxOperator(Adaptation):
    def call(self, hidden, topics):
        return tf.math.digamma(hidden + 2)


@pytest.mark.parametrize(("layer", "cause"), [(MixesPositions, "differ from"), (HasNoOnnxOperator, "Digamma")])
def test_a_wrong_export_is_not_written(planted, tmp_path, layer, cause):
    model = TrainedModel.of(LanguageModel(len(planted.vocabulary), 8, adaptation=layer()), planted)
    with pytest.raises(InputError, match=cause):
        export(model, tmp_path / "exported")
    assert not list(tmp_path.iterdir())


def test_the_example_layer_trains_exports_and_rescores(command, rescore, tmp_path):
    (tmp_path / "train").write_text(planted_text(500))
    (tmp_path / "lines").write_text("likely the sea1 of sea2\nunlikely sea1 sea2 of the\n")

    def run(*arguments):
        done = subprocess.run(arguments, cwd=REPOSITORY / "examples", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]

    run(sys.executable, "custom_layer.py", tmp_path / "train", tmp_path / "train", tmp_path / "model")
    assert command(main, tmp_path / "model", tmp_path / "exported").refused("ScaleAndShift", "--import")
    run("lmadapt-export", tmp_path / "model", tmp_path / "exported", "--import", "custom_layer")
    _, likely, _, unlikely = rescore("score", tmp_path / "exported", tmp_path / "lines").out.split()
    assert float(likely) + 3 < float(unlikely)


@pytest.mark.parametrize("normalize", ["none", "exact"])
def test_kaldi_gives_the_same_costs(kaldi, rescore, planted, tmp_path, monkeypatch, normalize):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    from kaldi_model import write_kaldi_model

    from lmadapt_rescore.symbols import SymbolTable

    model, symbols = random_model(planted, "none"), SymbolTable()
    symbols.encode([*model.vocabulary.words[::-1], "<s>"])
    # Kaldi's normaliser would include the share taken off <unk>.
    model = TrainedModel(model.network, model.vocabulary, 3.0 * (normalize == "none"), self_normalized=True)
    export(model, tmp_path / "exported")
    write_kaldi_model(model, symbols, tmp_path)
    sentences = [[], ["the", "<unk>"], *map(str.split, planted_text(1).splitlines())]
    for name, spell in (("words", list), ("ids", symbols.encode)):
        lines = (" ".join(map(str, [f"u-{row}", *spell(words)])) + "\n" for row, words in enumerate(sentences))
        (tmp_path / name).write_text("".join(lines))
    options = [*(tmp_path / "special_symbol_opts.txt").read_text().split(), f"--normalize-probs={normalize == 'exact'}"]
    files = ["final.raw", "word_embedding.final.mat", "ids"]
    theirs = subprocess.check_output(
        ["rnnlm-sentence-probs", *map(str.lower, options), *files], cwd=tmp_path, text=True
    )
    ours = rescore("score", tmp_path / "exported", tmp_path / "words", "--per-token", "--normalize", normalize).out
    for mine, other in zip(ours.splitlines(), theirs.splitlines(), strict=True):
        np.testing.assert_allclose(np.array(mine.split()[1:], float), -np.array(other.split()[1:], float), atol=1e-4)


@pytest.fixture(scope="module", params=["int8", "float16"])
def rounded(request, trained_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rounded")
    assert main([str(trained_model), str(folder), f"--{request.param}"]) == 0
    return request.param, folder


def test_costs_in_fewer_bits_are_close(rounded, exported_model, sotu):
    precision, folder = rounded
    marker, tolerance = {"int8": ("MatMulInteger", 0.2), "float16": ("Cast", 0.01)}[precision]
    assert ("", marker) in operators(folder)["step.onnx"]
    sentences = [line.split(" ", 1)[1] for line in (sotu / "dev" / "text").read_text().splitlines()]
    coarse, fine = (score_sentences(ExportedModel(one, "cpu"), sentences) for one in (folder, exported_model))
    assert np.abs(coarse - fine).mean() < tolerance


def test_every_architecture_has_cuda_kernels(exported, lacking_cuda_kernels):
    assert not lacking_cuda_kernels(exported[1])


def test_the_default_model_has_cuda_kernels(exported_model, lacking_cuda_kernels):
    assert not lacking_cuda_kernels(exported_model)


def test_float16_has_cuda_kernels_and_int8_has_not(rounded, lacking_cuda_kernels):
    assert bool(lacking_cuda_kernels(rounded[1])) == (rounded[0] == "int8")
