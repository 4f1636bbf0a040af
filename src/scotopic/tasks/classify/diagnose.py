"""Prepare the models and the examples for a diagnosis of classifiers."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from scotopic.corruptions.base import ladder_for
from scotopic.corruptions.streams import hash_key
from scotopic.data.datasets.dataset import chunk_size
from scotopic.devices.device import seeded
from scotopic.diagnosis.landscape import Inapplicable, Sample
from scotopic.diagnosis.runs import (
    RunPath,
    RunsToDiagnose,
    config_of,
    related_image_notes,
    without_noise,
)
from scotopic.diagnosis.setting import (
    DiagnosedModel,
    DiagnosisInputs,
    Group,
    default_count,
    random_order,
)
from scotopic.errors import InputError
from scotopic.evaluation.evaluated_model import EvaluatedModel, evaluated_saved
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.labels import LABELS, Answers
from scotopic.models.calibrator import Calibrator, mean_brightness
from scotopic.models.config import ModelConfig
from scotopic.models.image_model import ImageModel, starting_network
from scotopic.options.checks import Options
from scotopic.options.data import NONE
from scotopic.options.noise_conflicts import check_noise
from scotopic.pipeline.evaluate import default_noise_options, eval_set_of, source_to_score
from scotopic.pipeline.held_out import held_out
from scotopic.planning.noise import check_shape
from scotopic.runs.config import read_options


def diagnose(runs: RunsToDiagnose[ModelConfig]) -> DiagnosisInputs:
    """Load the classifiers of `runs`, and sample their test images for a diagnosis.

    The images, their groups and their noise are those that `evaluate` would use for the first run.
    """
    first, *others = models = list(map(evaluated_saved, runs.saved))
    notes = [note for other in others for note in _check_alike(first, other)]
    used: Options = {**default_noise_options(first, runs.given), **runs.given}
    check_noise(used)
    if used["corruption"] != NONE and "ladder" not in used:
        used = {**used, "ladder": ladder_for(*first.shape[1:])}
    check_shape(used, first.shape)
    source, first = source_to_score(runs.data, runs.given, first)
    eval_set, used = eval_set_of(
        held_out(source, first, validation=False)[0], source, first, used, LABELS
    )
    if eval_set.by:
        used = without_noise(used, runs.given, eval_set.by)
    diagnosed_models = []
    for name, run, evaluated in zip(runs.names, runs.paths, models, strict=True):
        model: Any = evaluated.build().to(runs.device)
        # A temperature would rescale every measure of the loss, so the calibrator is taken out of
        # the model and applied to the calibration figures only.
        calibrator, model.calibrator = model.calibrator, None
        calibrate = partial(_calibrated_logits, model, calibrator) if calibrator else None
        size = sum(evaluated.counts.classes.values()) or len(eval_set.split)
        initial = partial(_initial_weights, run, model)
        diagnosed_models.append(DiagnosedModel(name, model, initial, size, calibrate))
    notes = source.context.notes + notes + related_image_notes(eval_set.unit)
    groups = _groups(eval_set, runs.count, used["seed"])
    return DiagnosisInputs(
        diagnosed_models,
        groups,
        used["seed"],
        runs.options(used),
        eval_set.by,
        eval_set.split.classes,
        notes,
    )


def _calibrated_logits(
    model: ImageModel, calibrator: Calibrator, logits: Tensor, images: Tensor
) -> Tensor:
    """Scale the network's `logits` by the temperature for each image's brightness."""
    batches = images.split(chunk_size(images.shape[1:]))
    brightness = torch.cat([mean_brightness(model.scene(batch)) for batch in batches])
    return calibrator.calibrated(logits, brightness)


def _groups(eval_set: ImageEvalSet[Answers], count: int | None, seed: int) -> Iterator[Group]:
    """Yield a random sample of up to `count` images from each group of `eval_set`.

    Simulated groups all use the same images, and differ only in their corruption.
    """
    split, count = eval_set.split, count or default_count(eval_set.split.shape)
    order = random_order(len(split), seed)

    def group(name: str, size: int, ids: Tensor, images: Tensor) -> Group:
        files = [split.store.images.name(row) for row in split.rows[ids.numpy()].tolist()]
        return Group(name, size, Sample(images, split.labels[ids]), files)

    if eval_set.groups is None:
        for name, images in eval_set.versions(order[:count]):
            yield group(name, len(split), order[:count], images)
        return
    for index, name in enumerate(eval_set.groups.names):
        ids = order[eval_set.groups.ids[order] == index]
        yield group(name, len(ids), ids[:count], split.images(ids[:count]))


def _check_alike(first: EvaluatedModel, other: EvaluatedModel) -> list[str]:
    """Raise `InputError` unless two runs can be given the same images.

    Returns a warning if the second run may have trained on the first one's test images.
    """
    for title, field in (
        ("classes", "classes"),
        ("image shape", "shape"),
    ):
        if getattr(first, field) != getattr(other, field):
            raise InputError(
                f"The two runs differ in their {title}, so they cannot be given the same images. "
                "Diagnose each alone."
            )
    if first.levels.white != other.levels.white:
        raise InputError("The two runs differ in their white level. Diagnose each alone.")
    split_settings = [
        (model.record.fingerprints, model.seed, model.data_options.get("split_by"))
        for model in (first, other)
    ]
    caution = (
        "The runs held out different images, so the second may have trained on some of these. "
        "Give DATA that neither saw, or train both with one --data-seed."
    )
    same_test = split_settings[0] == split_settings[1] or "test" in first.record.fingerprints
    return [] if same_test else [caution]


def _initial_weights(run: RunPath, model: Any) -> Mapping[str, Tensor]:
    """Recreate the model's weights from before training, by drawing them from the run's seed.

    Raises `Inapplicable` if the run started from a file of weights or did not record its seed.
    """
    options = read_options(file) if (file := config_of(run)) else {}
    if "seed" not in options or options.get("weights", NONE) != NONE:
        raise Inapplicable("It needs the weights from before training, which are not known.")
    with seeded(hash_key(options["seed"], "weights"), "cpu"):
        config = replace(model.config, trust=None)
        return ImageModel(config, starting_network(config, NONE)).state_dict()
