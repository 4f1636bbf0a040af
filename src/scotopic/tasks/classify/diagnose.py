"""The models and the examples for the diagnosis of classifiers."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from scotopic.corruptions.base import ladder_for
from scotopic.corruptions.streams import key_of
from scotopic.devices.device import seeded
from scotopic.diagnosis.landscape import Inapplicable, Sample
from scotopic.diagnosis.runs import RunPath, RunsToDiagnose, config_of, unit_notes, without_noise
from scotopic.diagnosis.setting import DiagnosedModel, Group, Setting, default_count, random_order
from scotopic.errors import InputError
from scotopic.evaluation.evaluated_model import EvaluatedModel, evaluated_saved
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.labels import LABELS, Answers
from scotopic.models.config import ModelConfig
from scotopic.models.image_model import ImageModel, starting_network
from scotopic.options.checks import Options
from scotopic.options.data import NONE
from scotopic.options.noise_conflicts import check_noise
from scotopic.pipeline.evaluate import eval_set_of, noise_of, source_to_score
from scotopic.pipeline.held_out import held_out
from scotopic.planning.noise import check_shape
from scotopic.runs.config import read_options


def diagnose(runs: RunsToDiagnose[ModelConfig]) -> Setting:
    first, *others = models = list(map(evaluated_saved, runs.saved))
    notes = [note for other in others for note in _check_alike(first, other)]
    used: Options = {**noise_of(first, runs.given), **runs.given}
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
        model.calibrator = None  # A temperature would rescale every measure of the loss.
        size = sum(evaluated.counts.classes.values()) or len(eval_set.split)
        diagnosed_models.append(DiagnosedModel(name, model, partial(_initial, run, model), size))
    notes = source.context.notes + notes + unit_notes(eval_set.unit)
    groups = _groups(eval_set, runs.count, used["seed"])
    return Setting(
        diagnosed_models,
        groups,
        used["seed"],
        runs.options(used),
        eval_set.by,
        eval_set.split.classes,
        notes,
    )


def _groups(eval_set: ImageEvalSet[Answers], count: int | None, seed: int) -> Iterator[Group]:
    """The images that `eval_set` scores. Simulated groups share theirs, and differ in noise."""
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
    """Returns a note if the second run may have trained on the first one's test images."""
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
    cuts = [
        (one.record.fingerprints, one.seed, one.data_options.get("split_by"))
        for one in (first, other)
    ]
    caution = (
        "The runs held out different images, so the second may have trained on some of these. "
        "Give DATA that neither saw, or train both with one --data-seed."
    )
    return [caution] * (cuts[0] != cuts[1] and "test" not in first.record.fingerprints)


def _initial(run: RunPath, model: Any) -> Mapping[str, Tensor]:
    """Drawn again from the run's seed."""
    options = read_options(file) if (file := config_of(run)) else {}
    if "seed" not in options or options.get("weights", NONE) != NONE:
        raise Inapplicable("It needs the weights from before training, which are not known.")
    with seeded(key_of(options["seed"], "weights"), "cpu"):
        config = replace(model.config, trust=None)
        return ImageModel(config, starting_network(config, NONE)).state_dict()
