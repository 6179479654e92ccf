"""The work of `tune`, kept apart from the options so that `--help` is quick."""

from argparse import Namespace

from lmadapt_rescore.cli import loading
from lmadapt_rescore.cli.wer import note_unmatched
from lmadapt_rescore.lattices.collection import Lattices
from lmadapt_rescore.lattices.limits import Pruning
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.nbest.decisions import choose
from lmadapt_rescore.nbest.limits import BACKWARD_BEAM
from lmadapt_rescore.nbest.rescoring import rescore_lists
from lmadapt_rescore.outputs import check_picture_path
from lmadapt_rescore.tuning import plot
from lmadapt_rescore.tuning.criterion import Criterion
from lmadapt_rescore.tuning.supervised import tune_first_pass, tune_on_references
from lmadapt_rescore.tuning.tuner import Plan, Tuner
from lmadapt_rescore.tuning.weights import WEIGHTS_FORMAT

_TUNING_BEAM = 2 * BACKWARD_BEAM  # other weights bring other hypotheses into the race
_SUPERVISED = 0.9  # of the utterances have transcripts


def run(arguments: Namespace) -> None:
    WEIGHTS_FORMAT.check_replaceable(arguments.out)
    if arguments.plot:
        check_picture_path(arguments.plot)
    held = arguments.lm_weight, arguments.word_penalty
    plan = Plan(arguments.mix, not arguments.replace_first_pass, arguments.classes, arguments.in_domain_text)
    terms = arguments.gamma, arguments.pull, arguments.slope_norm, arguments.distance_norm
    criterion = Criterion(arguments.objective == "published", *terms, tuple(arguments.start or ()))
    ignored, recordings = loading.load_ignored(arguments), loading.load_recordings(arguments)
    references = loading.load_references(arguments, ignored)

    source: NBestLists | Lattices
    if loading.reads_lattices(arguments) and not references:  # errors are counted on lists
        lattice_input = loading.load_lattice_input(arguments)
        weights = loading.load_weights(arguments)
        source = Lattices(lattice_input, loading.load_old_lm(arguments, lattice_input), weights, Pruning())
    else:
        source = loading.load_lists(arguments)
        weights = loading.load_weights(arguments, source.end_to_end)
    transcribed = [key for key in source.keys if references and key in references]
    supervised = len(transcribed) >= (1 if source.end_to_end else _SUPERVISED * len(source))
    if references and supervised:
        note_unmatched(references, source.keys, "present")
    elif references:
        references.missing_from(source.keys)  # refuses another set's
    lms = [loading.load_lm(arguments, path, source.symbols) for path in arguments.lms]

    is_plain = plan.mixture(lms, source).is_plain
    if not (supervised and is_plain) or arguments.plot:
        tuner = Tuner(lms, source, weights, plan, recordings, arguments.context, ignored, references)
        if not (supervised and is_plain):
            weights = tuner.tune(criterion)
        if arguments.plot:
            plot.draw(arguments.plot, tuner.evidence, tuner.mixture, criterion, references)

    errors = {}
    if references and isinstance(source, NBestLists):
        wrong = {one.key: references.errors_in(one, source.symbols) for one in source if one.key in references}
        if supervised and not source.end_to_end:
            weights = tune_first_pass(((one, wrong[one.key]) for one in source if one.key in wrong), weights, held)
        costs = rescore_lists(
            lms, source, recordings, weights, arguments.context, ignored, False, _TUNING_BEAM
        ).neural_costs
        scored = [(one, neural) for one, neural in zip(source, costs, strict=True) if one.key in references]
        if supervised:
            counted = ((one, neural, wrong[one.key]) for one, neural in scored)
            nn_weight = 1.0 if not source.end_to_end and (weights.mixture or not plan.keep_first_pass) else None
            weights = tune_on_references(counted, source.end_to_end, (nn_weight, *held), weights)
        references.keep_only(transcribed)
        for stage, choices in {
            "before": {one.key: choose(one, weights.first_pass_costs(one)) for one, _ in scored},
            "after": {one.key: choose(one, weights.costs(one, neural)) for one, neural in scored},
        }.items():
            errors[stage] = references.score({key: source.symbols.decode(words) for key, words in choices.items()})
    weights.write(arguments.out)

    loading.note_missing_context(arguments, lms)
    print(weights)
    for stage, counts in errors.items():
        print(f"{stage:<6} {counts}")
