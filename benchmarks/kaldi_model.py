"""Write an unadapted model of the fast recipe as a Kaldi-RNNLM, so that Kaldi's programs run the same weights.

Kaldi's programs then take: $(cat OUT/special_symbol_opts.txt) OUT/final.raw OUT/word_embedding.final.mat
"""

import argparse
from pathlib import Path

import numpy as np
from harness import write_kaldi_lstm, write_kaldi_matrix

from keras_lmadapt import TrainedModel
from keras_lmadapt.layers import Adaptation
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.vocabulary import BOUNDARY, SKIPPED, UNKNOWN


def write_kaldi_model(model: TrainedModel, symbols: SymbolTable, out: Path) -> None:
    """`symbols` gives Kaldi's word ids, and must have `<s>` and `</s>`."""
    network = model.network
    if type(network.adaptation) is not Adaptation or not network.tied or len(network.lstms) > 1:
        raise SystemExit("Kaldi can run only a one-layer model trained with --adaptation none --recipe fast")
    ids = model.vocabulary.encode(symbols.words)
    ids[[symbols["<s>"], symbols["</s>"]]] = BOUNDARY
    vectors, biases = network.output_table.vectors.numpy()[ids], network.output_table.bias.numpy()[ids]
    biases[ids == UNKNOWN] -= model.unknown_cost
    biases[ids == SKIPPED] = biases[symbols["<s>"]] = -50  # never predicted
    cell = network.lstms[0].cell

    out.mkdir(parents=True, exist_ok=True)
    write_kaldi_matrix(out / "word_embedding.final.mat", np.column_stack([vectors, biases]))
    gates = np.vstack([cell.kernel.numpy(), cell.recurrent_kernel.numpy(), cell.bias.numpy()]).T
    write_kaldi_matrix(out / "gates.mat", gates)
    affine = f"AffineComponent matrix={out / 'gates.mat'}"
    write_kaldi_lstm(out / "final.raw", network.hidden + 1, network.hidden, affine, "Append(hidden, Const(1.0, 1))")
    (out / "special_symbol_opts.txt").write_text(f"--bos-symbol={symbols['<s>']} --eos-symbol={symbols['</s>']}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the folder that `lmadapt fit --adaptation none` wrote")
    parser.add_argument("words", type=Path, help="the decoder's words.txt")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    write_kaldi_model(TrainedModel.load(arguments.model), SymbolTable.read(arguments.words), arguments.out)
