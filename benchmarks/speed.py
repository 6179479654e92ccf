"""Time every feature, beside its peers, as whole processes. Needs Kaldi on PATH.

lists       n-best rescoring beside Kaldi's rnnlm-sentence-probs and a padded-batch, full-softmax LSTM
lattices    lattice rescoring beside Kaldi's lattice-lmrescore-kaldi-rnnlm-pruned
interfaces  each feature through the command, Python, the binary and the Kaldi scripts, at three sizes
training    tokens for each core-second beside Kaldi's rnnlm-train
perplexity  the time to reach the validation perplexity of Kaldi-RNNLM
large-text  the start of training on ten times the text
many-hours  rescoring a hundred hours of lists
gpu         a GPU beside the CPUs, if there is one
"""

import argparse
import tempfile
from pathlib import Path

import speed_devices
import speed_interfaces
import speed_lattices
import speed_lists
import speed_scale
import speed_training
from bench import Bench

from lmadapt_rescore.scoring.devices import has_gpu

PARTS = {
    "lists": speed_lists.run,
    "lattices": speed_lattices.run,
    "interfaces": speed_interfaces.run,
    "training": speed_training.rates,
    "perplexity": speed_training.time_to_perplexity,
    "large-text": speed_scale.training,
    "many-hours": speed_scale.rescoring,
    "gpu": speed_devices.run,
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument(
    "data", type=Path, help="with {train,valid}.txt.gz, lang/{words.txt,G.fst.gz}, test/{nbest,lat.1.gz,text,segments}"
)
parser.add_argument("unadapted", type=Path, help="from `lmadapt fit --adaptation none`")
parser.add_argument("default", type=Path, help="from `lmadapt fit`, with the same --hidden")
parser.add_argument("--only", nargs="+", choices=PARTS, default=[part for part in PARTS if part != "gpu" or has_gpu()])
parser.add_argument("--repeats", type=int, default=3, help="of each short run, whose median is given")
parser.add_argument("--utterances", type=int, help="`interfaces` takes this many as its test set (default: all)")
parser.add_argument("--binary", type=Path, help="the standalone lmadapt-rescore, for `interfaces`")
parser.add_argument("--work", type=Path, help="keeps the exported models and the inputs for another run")
arguments = parser.parse_args()
with tempfile.TemporaryDirectory() as temporary:
    bench = Bench(arguments, (arguments.work or Path(temporary)).resolve())
    for part in arguments.only:
        print(f"\n## {part}\n", flush=True)
        PARTS[part](bench)
