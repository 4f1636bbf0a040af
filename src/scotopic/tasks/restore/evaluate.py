"""Implement `scotopic evaluate` for a model that restores images."""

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
from scotopic.evaluation.held_out import TrainingHistory, select_test_images
from scotopic.evaluation.slices import asked_slicings, names_to_slice_by
from scotopic.messages import log_notes
from scotopic.options.checks import Options
from scotopic.options.data import NONE, data_options
from scotopic.options.noise import NOISE_OPTIONS
from scotopic.options.noise_conflicts import check_noise
from scotopic.pipeline.task import EvaluationRequest
from scotopic.planning.noise import inherited_noise_options
from scotopic.runs.folder import EVALUATION_FILES
from scotopic.runs.legacy.reading import has_earlier_rules, reading_as
from scotopic.runs.models import SavedModel, read_model
from scotopic.runs.results import RunFacts
from scotopic.tasks.restore.data.listing import PairListings
from scotopic.tasks.restore.data.masks import with_masks
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.sources import list_like_run, read_pairs
from scotopic.tasks.restore.data.splitting import split_pairs
from scotopic.tasks.restore.data.white_levels import scale_to_model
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
    """Score a saved model on the requested data, and write the results and the report."""
    saved = read_model(request.model, RestorerConfig, allow_code=request.allow_code)
    device = choose_device(request.given.get("device", "auto"))
    eval_set, used, context = pair_eval_set(saved, request.data, request.given)
    names = request.given.get("report_by"), saved.record.report_by
    slices = asked_slicings(eval_set.split, names_to_slice_by(eval_set.split, *names, context))
    log_notes(context.notes)
    test = eval_set.split
    facts: RunFacts = {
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
    """Build the set of images on which to evaluate the `saved` model.

    Return it with the options used and the load context, which holds the notes for the user.
    Options that are not `given` default to those of the training run.
    """
    used = inherited_noise_options(saved.training, given) | {"seed": saved.seed} | dict(given)
    used.pop("device", None)
    check_noise(used)
    listings, context = _list_data(saved, data, given)
    inputs, targets = saved.config.inputs, saved.config.targets
    test = _test_pairs(listings, saved, context)
    test = scale_to_model(test, (inputs.levels, targets.levels), inputs.black, context)
    test = replace(test, depth=saved.config.depth, axis=saved.config.axis)
    # Real pairs have noise of their own, so the corruption that simulated it in training is not
    # applied unless the user asks for it.
    simulated = saved.config.source == "clean" and used["corruption"] != NONE
    if simulated and test.paired and not given.keys() & {*NOISE_OPTIONS}:
        used = {k: v for k, v in used.items() if k not in NOISE_OPTIONS} | {"corruption": NONE}
        context.choices.append(
            "These pairs are scored as they are, without the noise that was simulated in "
            "training. To add simulated noise, give --corruption."
        )
    if used["corruption"] != NONE:
        used.setdefault("ladder", ladder_for(*test.shape[1:]))
    elif not test.paired and saved.config.source != "noisy":
        raise InputError(
            "These images have no targets to compare the outputs with. Add targets, or if the "
            "images are clean, name a --corruption to simulate the inputs."
        )
    elif not test.paired:
        test = without_blanks(with_masks(test))
    if "split_by" in given:
        groups.check_column(test, given["split_by"], "--split-by")
    used |= sensor_for(test, used, context)
    training_groups = saved.data_options.get("group", ())
    test = with_measured_groups(test, given.get("group", training_groups))
    usable = training_groups and all(
        name == NONE or groups.has_column(test, name) for name in training_groups
    )
    by = groups.group_columns(
        given.get("group", training_groups if usable else None), test, context
    )
    suite = checked_suite(used, [test], context)
    arguments = test, suite, used["seed"], "test", by, context.options.split_by
    eval_set = (
        PairEvalSet(*arguments)
        if test.paired or suite
        else NoisyEvalSet(*arguments, ESTIMATED_SIDE)
    )
    # The run's own groups were already checked in training.
    if eval_set.groups and by != tuple(training_groups):
        groups.check_not_too_many(eval_set.groups, by)
    return eval_set, used, context


def _list_data(
    saved: SavedModel[RestorerConfig], data: Data, given: Options
) -> tuple[PairListings, LoadContext]:
    """List the files of `data` by split, and return them with the load context.

    If the data is what a run of an earlier format trained on, it is listed by that format's rules,
    so that it gets the splits that the run found in it.
    """
    stored_fingerprints = {
        name: value for name, value in saved.record.fingerprints.items() if name in SPLITS
    }
    if has_earlier_rules(saved.record.first_format):
        with reading_as(saved.record.first_format), suppress(InputError):
            listings, context = list_like_run(data, given, saved.data_options)
            if listings.keys() == stored_fingerprints.keys():
                splits = read_pairs(listings, LoadContext(context.options), saved.config.channels)
                if fingerprints(splits) == stored_fingerprints:
                    return listings, context
    return list_like_run(data, given, saved.data_options)


def _test_pairs(
    listings: PairListings, saved: SavedModel[RestorerConfig], context: LoadContext
) -> Pairs:
    """Decode the data, and return the images to test on, leaving out those used in training.

    The exception is a model that was trained without targets and is now given pairs. All pairs of
    the test split, or else of the last split, are then returned.
    """
    to_read = {"test": listings["test"]} if "test" in listings else listings
    splits = read_pairs(to_read, context, saved.config.channels)
    if saved.config.source == "noisy" and (last := [*splits.values()][-1]).paired:
        context.choices.append(
            "The model was trained without targets, so all pairs are scored, including any whose "
            "inputs were used for training."
        )
        return last
    return select_test_images(
        splits, _training_record(saved, listings, context), context.choices.append
    )[0]


def images_seen(saved: SavedModel[RestorerConfig], data: Data) -> SeenImages | None:
    """Return the record of the images that a run has used, or None if it is not known.

    `data` is that of a new run that starts from this model. If the run stored no record, it is
    rebuilt by repeating the run's split.
    """
    if saved.images.seen:
        return saved.images.seen
    return _training_record(
        saved, *list_like_run(data, {}, saved.data_options)
    ).seen_before_fine_tuning()


def _training_record(
    saved: SavedModel[RestorerConfig], listings: PairListings, context: LoadContext
) -> TrainingHistory[Pairs]:
    """Describe how the `saved` run read and split its data, so that the splits can be rebuilt."""
    options, together = saved.data_options, bool(saved.training.get("keep_together"))
    stored = saved.images

    def split_like_the_run(original_splits: Mapping[str, Pairs]) -> Mapping[str, Pairs] | None:
        run_context, seed = LoadContext(data_options(options)), saved.seed
        if saved.config.source != "noisy":
            return split_pairs(
                original_splits,
                seed,
                options.get("split_by"),
                run_context,
                together=together,
                stored=stored,
            )
        repeats = bool(saved.training.get("repeats"))
        splits, held_out = noisy_splits(
            original_splits, seed, run_context, together=together, repeats=repeats, stored=stored
        )
        return splits | {"test": without_blanks(splits["test"])} if held_out else None

    def read(path: str | None) -> Mapping[str, Pairs]:
        with reading_as(saved.record.first_format):
            listed = (listings, context) if path is None else list_like_run(path, {}, options)
        return read_pairs(*listed, saved.config.channels)

    return TrainingHistory(
        stored, saved.record, saved.hashes, options, together, split_like_the_run, read
    )
