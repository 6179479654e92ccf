"""Find the weights for `nbest` and `lattice`.

example:
  lmadapt-rescore tune dev/nbest --model exported/ --segments dev/segments --ref dev/text --out weights.json
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from lmadapt_rescore.cli import options
from lmadapt_rescore.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    options.add_list_input(parser)
    parser.add_argument("--model", type=Path, required=True, metavar="EXPORTED", help="from lmadapt-export")
    parser.add_argument("--out", type=Path, required=True, metavar="WEIGHTS", help="the file to write")
    parser.add_argument("--ref", type=Path, metavar="TEXT", help="references")
    options.add_context_options(parser)
    options.add_model_options(parser)


def run(arguments: Namespace) -> None:
    from lmadapt_rescore.cli import loading
    from lmadapt_rescore.cli.wer import note_unmatched
    from lmadapt_rescore.nbest.decisions import choose
    from lmadapt_rescore.nbest.rescoring import rescore_lists
    from lmadapt_rescore.tuning.supervised import tune_on_references
    from lmadapt_rescore.tuning.weights import WEIGHTS_FORMAT

    WEIGHTS_FORMAT.check_replaceable(arguments.out)
    model, ignored = loading.load_model(arguments), loading.load_ignored(arguments)
    recordings, references = loading.load_recordings(arguments), loading.load_references(arguments, ignored)
    if not references:
        raise InputError("tuning needs references; give --ref")
    lists = loading.load_lists(arguments)
    note_unmatched(references, lists.keys, "present")
    costs = rescore_lists(model, lists, recordings, None, arguments.context, ignored).neural_costs
    scored = [(one, neural) for one, neural in zip(lists, costs, strict=True) if one.key in references]
    counted = ((one, neural, references.errors_in(one, lists.symbols)) for one, neural in scored)
    weights = tune_on_references(counted, lists.end_to_end)
    weights.write(arguments.out)

    loading.note_missing_context(arguments)
    print(
        f"--nn-weight {weights.nn_weight:g} --lm-weight {weights.lm_weight:g} --word-penalty {weights.word_penalty:g}"
    )
    before = {one.key: choose(one, weights.first_pass_costs(one)) for one, _ in scored}
    after = {one.key: choose(one, weights.costs(one, neural)) for one, neural in scored}
    for stage, chosen in (("before", before), ("after", after)):
        print(f"{stage:<6} {references.score({key: lists.symbols.decode(words) for key, words in chosen.items()})}")
