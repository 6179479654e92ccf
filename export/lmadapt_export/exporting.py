"""Writing an exported model's folder."""

from pathlib import Path

from keras_lmadapt.trained_model import TrainedModel
from lmadapt_export.conversion import WEIGHTS_FILE, convert, write_weights
from lmadapt_export.graphs import graph_functions, state_widths
from lmadapt_export.parity import largest_difference
from lmadapt_export.precision import PRECISIONS
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.outputs import output_folder
from lmadapt_rescore.scoring.description import DESCRIPTION_FILE, Description, checksum


def export(model: TrainedModel, folder: str | Path, precision: str = "float32") -> float:
    """Write the model for the rescorer. Returns the largest difference that was found from Keras's cost of a word.

    `precision` is that of the products in the LSTM's step: "float32", "int8" for a CPU, or "float16" for a GPU.
    """
    rewrite, tolerance = PRECISIONS[precision]
    network, topic_features = model.network, model.network.topic_features
    functions = graph_functions(model)
    weights = [weight for part in model.parts for weight in part.weights]
    binary_files = [WEIGHTS_FILE, *(f"{name}.onnx" for name in functions)]
    with output_folder(folder, "an exported model", [*binary_files, "words.txt", DESCRIPTION_FILE]) as staged:
        initializers, inputs = write_weights(weights, staged), {}
        for name, function in functions.items():
            converted = convert(function, weights, initializers)
            (staged / f"{name}.onnx").write_bytes(converted.SerializeToString())
            inputs[name] = [value.name for value in converted.graph.input]
        for path in staged.glob("*step.onnx"):
            rewrite(path)
        model.vocabulary.write(staged / "words.txt")
        Description(
            vocabulary_size=len(model.vocabulary),
            vocabulary_checksum=model.vocabulary.checksum,
            unknown_cost=model.unknown_cost,
            self_normalized=model.self_normalized,
            topics=network.topic_count,
            window=topic_features.window if topic_features else 0,
            topics_per_word=bool(topic_features and topic_features.per_word),
            states=state_widths(network),
            graphs=inputs,
            checksums={name: checksum(staged / name) for name in binary_files},
        ).write(staged)
        if not (difference := largest_difference(model, staged)) <= tolerance:
            message = f"the exported costs differ from those of Keras by {difference:.1e}, so nothing was written"
            if precision != "float32":
                raise InputError(f"{message}; drop --{precision}")
            raise InputError(f"{message}; an adaptation layer must treat each position on its own")
    return difference
