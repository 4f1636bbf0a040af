"""`evaluate` on a model that restores images."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from scotopic.corruptions.base import ladder_for
from scotopic.data.context import LoadContext
from scotopic.data.datasets import groups
from scotopic.data.datasets.dataset import fingerprints
from scotopic.data.datasets.layouts import Data, source_of
from scotopic.data.names import SPLITS
from scotopic.data.splits.seen import SeenImages
from scotopic.devices.device import choose_device
from scotopic.errors import InputError
from scotopic.evaluation.held_out import Training, select_test_images
from scotopic.evaluation.slices import asked_slicings, names_to_slice_by
from scotopic.messages import show
from scotopic.options.checks import Options
from scotopic.options.data import NONE, data_options
from scotopic.options.noise import NOISE_OPTIONS
from scotopic.options.noise_conflicts import check_noise
from scotopic.pipeline.task import EvaluationRequest
from scotopic.planning.noise import kept_noise
from scotopic.runs.folder import EVALUATION_FILES
from scotopic.runs.legacy.reading import has_earlier_rules, reading_as
from scotopic.runs.models import SavedModel, read_model
from scotopic.runs.results import Facts
from scotopic.tasks.restore.data.listing import PairListings
from scotopic.tasks.restore.data.masks import with_masks
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.sources import pairs_like, read_pairs
from scotopic.tasks.restore.data.splitting import cut
from scotopic.tasks.restore.data.white import for_model
from scotopic.tasks.restore.model import Restorer, RestorerConfig
from scotopic.tasks.restore.noisy.results import write_estimates
from scotopic.tasks.restore.noisy.scoring import NoisyEvalSet
from scotopic.tasks.restore.noisy.splitting import noisy_splits, without_blanks
from scotopic.tasks.restore.planning import (
    ESTIMATED_SIDE,
    checked_suite,
    sensor_for,
    with_measured_groups,
)
from scotopic.tasks.restore.results import write_results
from scotopic.tasks.restore.scoring import PairEvalSet

log = logging.getLogger(__name__)


def evaluate(request: EvaluationRequest) -> None:
    saved = read_model(request.model, RestorerConfig, allow_code=request.allow_code)
    device = choose_device(request.given.get("device", "auto"))
    eval_set, used, context = pair_eval_set(saved, request.data, request.given)
    names = request.given.get("report_by"), saved.record.report_by
    slices = asked_slicings(eval_set.split, names_to_slice_by(eval_set.split, *names, context))
    show(context.notes)
    test = eval_set.split
    facts: Facts = {
        "method": saved.training["method"],
        "training": {**saved.training, "brightness": saved.config.brightness},
        "options": {"model": request.model, **used},
        "data": {
            "path": source_of(request.data),
            "paired": test.paired,
            "splits": {"test": len(test)},
        },
        "notes": context.notes,
    }
    restorer = saved.build(Restorer).to(device)
    request.output.create(replacing=EVALUATION_FILES)
    if isinstance(eval_set, NoisyEvalSet):
        write_estimates(request.output.path, restorer, eval_set, slices, facts)
    else:
        write_results(request.output.path, restorer, eval_set, slices, facts)


def pair_eval_set(
    saved: SavedModel[RestorerConfig], data: Data, given: Options
) -> tuple[PairEvalSet, Options, LoadContext]:
    """Build the evaluation set. Return it with the options used, which default to the run's."""
    used = kept_noise(saved.training, given) | {"seed": saved.seed} | dict(given)
    used.pop("device", None)
    check_noise(used)
    listings, context = _listed(saved, data, given)
    inputs, targets = saved.config.inputs, saved.config.targets
    test = _test_pairs(listings, saved, context)
    test = for_model(test, (inputs.levels, targets.levels), inputs.black, context)
    test = replace(test, depth=saved.config.depth, axis=saved.config.axis)
    # On real pairs, the noise that stood in for real inputs is idle.
    simulated = saved.config.source == "clean" and used["corruption"] != NONE
    if simulated and test.paired and not given.keys() & {*NOISE_OPTIONS}:
        used = {k: v for k, v in used.items() if k not in NOISE_OPTIONS} | {"corruption": NONE}
        context.choices.append("These pairs are scored as they are; --corruption adds noise.")
    if used["corruption"] != NONE:
        used.setdefault("ladder", ladder_for(*test.shape[1:]))
    elif not test.paired and saved.config.source != "noisy":
        raise InputError("These images have no targets. Add them, or name a --corruption.")
    elif not test.paired:
        test = without_blanks(with_masks(test))
    if "split_by" in given:
        groups.check_column(test, given["split_by"], "--split-by")
    used |= sensor_for(test, used, context)
    own = saved.data_options.get("group", ())
    test = with_measured_groups(test, given.get("group", own))
    usable = own and all(name == NONE or groups.has_column(test, name) for name in own)
    by = groups.group_columns(given.get("group", own if usable else None), test, context)
    suite = checked_suite(used, [test], context)
    scored = test, suite, used["seed"], "test", by, context.options.split_by
    eval_set = (
        PairEvalSet(*scored) if test.paired or suite else NoisyEvalSet(*scored, ESTIMATED_SIDE)
    )
    if eval_set.groups and by != tuple(own):  # Those passed in training.
        groups.check_not_too_many(eval_set.groups, by)
    return eval_set, used, context


def _listed(
    saved: SavedModel[RestorerConfig], data: Data, given: Options
) -> tuple[PairListings, LoadContext]:
    """List the data. If it is the run's own, it gets the splits that the run found in it."""
    known = {name: value for name, value in saved.record.fingerprints.items() if name in SPLITS}
    if has_earlier_rules(saved.record.first_format):
        with reading_as(saved.record.first_format), suppress(InputError):
            own, own_context = pairs_like(data, given, saved.data_options)
            if own.keys() == known.keys():
                found = read_pairs(own, LoadContext(own_context.options), saved.config.channels)
                if fingerprints(found) == known:
                    return own, own_context
    return pairs_like(data, given, saved.data_options)


def _test_pairs(
    listings: PairListings, saved: SavedModel[RestorerConfig], context: LoadContext
) -> Pairs:
    wanted = {"test": listings["test"]} if "test" in listings else listings
    found = read_pairs(wanted, context, saved.config.channels)
    if saved.config.source == "noisy" and (last := [*found.values()][-1]).paired:
        context.choices.append(
            "The model has seen no targets, so pairs whose inputs trained count too."
        )
        return last
    return select_test_images(found, _training(saved, listings, context), context.choices.append)[0]


def images_seen(saved: SavedModel[RestorerConfig], data: Data) -> SeenImages | None:
    if saved.images.seen:
        return saved.images.seen
    return _training(saved, *pairs_like(data, {}, saved.data_options)).before_going_on()


def _training(
    saved: SavedModel[RestorerConfig], listings: PairListings, context: LoadContext
) -> Training[Pairs]:
    options, together = saved.data_options, bool(saved.training.get("keep_together"))
    stored = saved.images

    def as_the_run_cut(found: Mapping[str, Pairs]) -> Mapping[str, Pairs] | None:
        own, seed = LoadContext(data_options(options)), saved.seed
        if saved.config.source != "noisy":
            return cut(found, seed, options.get("split_by"), own, together=together, stored=stored)
        repeats = bool(saved.training.get("repeats"))
        splits, held_out = noisy_splits(
            found, seed, own, together=together, repeats=repeats, stored=stored
        )
        return splits | {"test": without_blanks(splits["test"])} if held_out else None

    def read(path: str | None) -> Mapping[str, Pairs]:
        with reading_as(saved.record.first_format):
            listed = (listings, context) if path is None else pairs_like(path, {}, options)
        return read_pairs(*listed, saved.config.channels)

    return Training(stored, saved.record, saved.hashes, options, together, as_the_run_cut, read)
