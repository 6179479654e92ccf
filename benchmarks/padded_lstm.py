"""A peer: the unadapted model as icefall's exported RNN LM is run, on padded batches with a full softmax.

padded_lstm.py write MODEL GRAPH
padded_lstm.py score GRAPH IDS      IDS has lines of `key id…`, in the model's ids; prints `key cost`
"""

import sys
from itertools import groupby
from pathlib import Path

import numpy as np

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
padded (int64[T, N] words, int64[TN] targets) => (float[TN] costs) {{
    rows = Constant <value = int64[2] {{-1, {hidden}}}> ()
    embedded = Gather (table, words)
    outputs = LSTM <hidden_size = {hidden}> (embedded, kernel, recurrent, bias)
    features = Reshape (outputs, rows)
    logits = Gemm <transB = 1> (features, table, word_bias)
    costs = SoftmaxCrossEntropyLoss <reduction = "none", ignore_index = -1> (logits, targets)
}}
"""


def write(model: str, path: str) -> None:
    import onnx

    from keras_lmadapt import TrainedModel

    network = TrainedModel.load(model).network
    kernel, recurrent, bias = (
        np.concatenate([np.split(weight.T, 4)[gate] for gate in (0, 3, 1, 2)])[None]  # ONNX's order of gates
        for weight in network.lstms[0].get_weights()
    )
    table, word_bias = network.output_table.get_weights()
    arrays = {"table": table, "word_bias": word_bias, "kernel": kernel, "recurrent": recurrent}
    graph = onnx.parser.parse_model(GRAPH.format(hidden=network.hidden))
    for name, array in (arrays | {"bias": np.hstack([bias, 0 * bias])}).items():
        graph.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(graph, path)


def score(path: str, ids: str) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    rows = map(str.split, Path(ids).read_text().splitlines())
    for _, batch in groupby(rows, lambda row: row[0].rpartition("-")[0]):  # an utterance's list
        keys, sentences = zip(*((key, [*map(int, words), 0]) for key, *words in batch), strict=True)
        targets = np.full((max(map(len, sentences)), len(keys)), -1)
        for column, sentence in enumerate(sentences):
            targets[: len(sentence), column] = sentence
        words = np.vstack([np.zeros(len(keys), int), targets[:-1].clip(0)])
        (costs,) = session.run(None, {"words": words, "targets": targets.ravel()})
        print(*map("{} {}".format, keys, costs.reshape(targets.shape).sum(axis=0), strict=True), sep="\n")


if __name__ == "__main__":
    {"write": write, "score": score}[sys.argv[1]](*sys.argv[2:])
