"""The steps of `evaluate`: open a model, select images that it has not seen, and score it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Generic

from torch import nn

from scotopic.corruptions.base import ladder_for
from scotopic.corruptions.suite import suite_for
from scotopic.data.context import LoadContext, read_with_inherited_options
from scotopic.data.datasets import groups
from scotopic.data.datasets.annotations.negatives import has_empty_class
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.layouts import Data, path_of, source_of
from scotopic.data.datasets.provenance import resolve_copies_white_level
from scotopic.data.datasets.sources import Source, format_failures
from scotopic.data.datasets.white import scale_for_model
from scotopic.data.splits.large_sets import count_not_held_out
from scotopic.data.splits.missing import match_classes
from scotopic.data.splits.related import with_related
from scotopic.devices.device import choose_device
from scotopic.errors import InputError, abbreviated_list
from scotopic.evaluation.evaluated_model import EvaluatedModel, evaluated_export, evaluated_run
from scotopic.evaluation.findings import Findings
from scotopic.evaluation.foreign.settings import check_foreign, evaluated_foreign, names_network
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.scores import S, Scorer
from scotopic.evaluation.slices import Slicing, names_to_slice_by, slicings
from scotopic.evaluation.thresholds.target import check_target
from scotopic.exporting.onnx_metadata import read_document
from scotopic.messages import log_notes
from scotopic.models.calibrator import trust_of
from scotopic.models.onnx_network import OnnxNetwork
from scotopic.options.checks import Options, flag
from scotopic.options.data import NONE
from scotopic.options.evaluate import FOREIGN_OPTIONS
from scotopic.options.noise import NIGHT, NOISE_OPTIONS, default_corruption
from scotopic.options.noise_conflicts import check_noise
from scotopic.pipeline.held_out import held_out
from scotopic.pipeline.image_task import ImageTask
from scotopic.pipeline.results import note_resizing, note_units, write_findings
from scotopic.pipeline.task import EvaluationRequest
from scotopic.planning.noise import check_shape, inherited_noise_options, note_suite, sensor_of
from scotopic.runs.folder import EVALUATION_FILES
from scotopic.runs.legacy.reading import source_by_earlier_rules, with_present_crops
from scotopic.runs.models import STORED_DATA_OPTIONS
from scotopic.runs.results import DataDescription, RunFacts

log = logging.getLogger(__name__)

WithTargets = Callable[[ImageDataset], ImageDataset]


@dataclass(frozen=True)
class Evaluation(Generic[S]):
    """A model and its test images, ready to be scored."""

    request: EvaluationRequest
    evaluated: EvaluatedModel
    model: nn.Module
    eval_set: ImageEvalSet[S]
    # Further held-out images, on which to choose the threshold of --target-class.
    validation: ImageDataset | None
    slices: dict[str, Slicing]
    context: LoadContext
    used: Options  # The final options: the user's, and the run's for the rest.
    resized: int  # The number of test images that were resized.

    def findings(self, scorer: Scorer[S]) -> Findings[S]:
        """Score the model on the test images with `scorer`, and return the per-image results.

        First the notes about the data are logged, and the output folder is created.
        """
        log_notes(self.context.notes)
        self.request.output.create()
        findings = Findings.of(self.model, replace(self.eval_set, scorer=scorer), self.slices)
        hashes, trust = self.evaluated.hashes, trust_of(self.model)
        same_data = hashes and hashes.held_out == self.eval_set.split.fingerprint()
        if trust and same_data and self._has_training_noise:
            return replace(findings, held_out=trust.held_out)
        return findings

    @property
    def _has_training_noise(self) -> bool:
        """Return whether the evaluation uses the same corruption options as training did."""
        training = self.evaluated.training
        return all(self.used.get(name) == training.get(name) for name in NOISE_OPTIONS)

    def facts(self, alarms: Sequence[str] = ()) -> RunFacts:
        """Return the entries of `results.json` other than the scores.

        `alarms` are warnings to put before the other notes.
        """
        evaluated = self.evaluated
        return {
            "method": evaluated.training.get("method"),
            "training": evaluated.training,
            "options": {"model": self.request.model, **self.used, **evaluated.settings},
            "data": self._description(),
            "notes": [*alarms, *self.context.notes],
        }

    def _description(self) -> DataDescription:
        """Describe the test images, and what is known of the images that the model trained on."""
        evaluated, split, counts = self.evaluated, self.eval_set.split, self.evaluated.counts
        # The training counts by severity apply only if the corruption is the same as in training.
        trained = counts.groups if counts.by or self._has_training_noise else {}
        description: DataDescription = {
            "path": source_of(self.request.data),
            "resized_before_corruption": self.resized,
            "shape": split.shape,
            "classes": split.classes,
            "splits": {"test": len(split)},
            "seen": evaluated.seen,
            "training_counts": {"classes": counts.classes, "by": counts.by, "groups": trained},
        }
        if leaked := count_not_held_out(split):
            description["not_held_out"] = leaked
        return description


def evaluate(task: ImageTask[S], request: EvaluationRequest) -> None:
    """Score the model that `request` names, and write the results and the report."""
    evaluation = prepare_evaluation(task, request)
    findings = evaluation.findings(task.scorer)
    request.output.create(replacing=EVALUATION_FILES)
    write_findings(task, request.output.path, findings, evaluation.facts())


def prepare_evaluation(task: ImageTask[S], request: EvaluationRequest) -> Evaluation[S]:
    """Load the model and the test images that `request` names, and return them ready to score.

    The options are checked, and images that the model trained on are left out. Nothing is written.
    """
    name, given = request.model, dict(request.given)
    check_target(given)
    evaluated, graph = _open_model(name, task.name, given, allow_code=request.allow_code)
    device = _device(given.pop("device", "auto"), graph)
    used: Options = {**default_noise_options(evaluated, given), **given}
    check_noise(used)
    if evaluated is None:
        source = replace(
            list_with_run_options(request.data, given, {}), with_targets=task.with_targets
        )
        evaluated, source = evaluated_foreign(name, graph, given, source)
    else:
        source, evaluated = source_to_score(request.data, given, evaluated, task.with_targets)
    check_target(given, evaluated.classes)
    if used["corruption"] != NONE and "ladder" not in used:
        used = {**used, "ladder": ladder_for(*evaluated.shape[1:])}
    check_shape(used, evaluated.shape)
    model, context = evaluated.build().to(device), source.context
    test, validation = held_out(source, evaluated, validation="target_class" in given)
    resized = note_resizing({"test": test}, context, evaluated.settings)
    eval_set, used = eval_set_of(test, source, evaluated, used, task.scorer)
    test = eval_set.split
    names = names_to_slice_by(test, given.get("report_by"), evaluated.record.report_by, context)
    slices = slicings(test, names)
    return Evaluation(
        request, evaluated, model, eval_set, validation, slices, context, used, resized
    )


def _open_model(
    name: str, task: str, given: Options, *, allow_code: bool
) -> tuple[EvaluatedModel | None, OnnxNetwork | None]:
    """Open the model `name`. Return its description, and its ONNX graph if it is an ONNX file.

    The description is None for a model that scotopic did not train, because building it requires
    the data.

    `task` is the name of the task that an exported file must be for, and `given` holds the user's
    options, which are checked against the kind of model.
    """
    path, evaluated, graph = Path(name).expanduser(), None, None
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        graph = OnnxNetwork(path)
        if document := read_document(graph, path):
            evaluated = evaluated_export(graph, path, document, task)
    elif not names_network(name):
        evaluated = evaluated_run(name, allow_code=allow_code)
    if evaluated is None:
        check_foreign(name, graph, given)
    elif inapplicable := [option for option in FOREIGN_OPTIONS if option in given]:
        raise InputError(
            f"{flag(inapplicable[0])} is for a model from elsewhere. {name} was trained with "
            "scotopic and knows its own settings. Drop the option."
        )
    return evaluated, graph


def _device(name: str, graph: OnnxNetwork | None) -> str:
    """Return the device to score on, which is always the CPU for an ONNX `graph`."""
    if graph and name not in ("auto", "cpu"):
        raise InputError(f"An ONNX file is scored on the CPU. Drop --device {name}.")
    return choose_device("cpu" if graph else name)


def default_noise_options(evaluated: EvaluatedModel | None, given: Options) -> Options:
    """Return the default corruption options and seed for an evaluation.

    They are the run's, except those that `given` overrides. Without a run, they are the defaults of
    training.
    """
    if evaluated is None:
        return {"corruption": default_corruption(given), "seed": 0}
    kept = inherited_noise_options(evaluated.training, given)
    # `night` has no severity tables, so --ladder selects shot noise instead.
    if kept.get("corruption") == NIGHT:
        kept["corruption"] = default_corruption(given)
    return kept | {"seed": evaluated.seed}


def list_with_run_options(data: Data, given: Options, run_options: Options) -> Source:
    """List `data` with the reading options of a run, and return the resulting `Source`.

    The `given` options override `run_options`. An inherited option is dropped if it names
    something, such as a column, that this data lacks.
    """
    inherited = {
        name: value
        for name, value in run_options.items()
        if name in STORED_DATA_OPTIONS and name not in ("image_size", "white_level", "group")
    }
    unlabelled = given.get("unlabelled", ())
    source = read_with_inherited_options(
        inherited, given, lambda context: Source.of(data, replace(context, unlabelled=unlabelled))
    )
    if "white_level" not in given:
        first_listing = next(iter(source.listings.values()))
        resolve_copies_white_level(run_options.get("white_level"), first_listing, source.context)
    return source


def source_for_model(
    data: Data,
    given: Options,
    evaluated: EvaluatedModel,
    with_targets: WithTargets = lambda dataset: dataset,
) -> tuple[Source, EvaluatedModel]:
    """List the files of `data` with the reading options that the model `evaluated` trained with.

    The user's options `given` override those. `with_targets` converts labels to the task's targets.
    Return the listing and a copy of `evaluated`. For a run in an older format, that copy's record
    of seen images is extended to the crops that the current rules take from the same files.
    """
    listed = partial(_list_for_model, data, given, evaluated, with_targets)
    source, seen = listed(), evaluated.images.seen
    if seen and path_of(data):
        seen = with_present_crops(seen, listed, evaluated.record.first_format, evaluated.shape)
    return source, replace(evaluated, images=replace(evaluated.images, seen=seen))


def source_to_score(
    data: Data,
    given: Options,
    evaluated: EvaluatedModel,
    with_targets: WithTargets = lambda dataset: dataset,
) -> tuple[Source, EvaluatedModel]:
    """List `data` for scoring, and return the source and the model.

    This is `source_for_model`, except that the training data of a run in an older format is read by
    that format's rules, so that its scores can be reproduced.
    """
    listed, record = (
        partial(_list_for_model, data, given, evaluated, with_targets),
        evaluated.record,
    )
    if path_of(data) and (
        original := source_by_earlier_rules(
            listed, record.first_format, evaluated.shape, record.fingerprints
        )
    ):
        return original, evaluated
    return source_for_model(data, given, evaluated, with_targets)


def _list_for_model(
    data: Data, given: Options, evaluated: EvaluatedModel, with_targets: WithTargets
) -> Source:
    """List `data` with the model's reading options.

    Images without objects in an annotation export are left out if the model has no class for them.
    """
    defaults = {} if has_empty_class(evaluated.classes) else {"empty_class": NONE}
    source = list_with_run_options(data, given, {**defaults, **evaluated.data_options})
    return replace(source, proportions=evaluated.proportions, with_targets=with_targets)


def eval_set_of(
    test: ImageDataset, source: Source, evaluated: EvaluatedModel, used: Options, scorer: Scorer[S]
) -> tuple[ImageEvalSet[S], Options]:
    """Build the evaluation set from the `test` images, with its groups and corruptions.

    The images are converted to the white level and class order of the model `evaluated`. Return the
    set with a copy of the options `used`, to which the resolved sensor options are added.
    """
    context = source.context
    by = _group_columns(source, test, used.get("group"), evaluated.data_options.get("group"))
    if "split_by" in used:
        groups.check_column(test, used["split_by"], "--split-by")
    test = adapt_split_to_model(test, evaluated, "test", context)
    used = {**used, **sensor_of(test, used, context)}
    robust = evaluated.training.get("robust_light", not evaluated.training)
    suite = suite_for({**used, "robust_light": robust}, evaluated.shape)
    note_suite(suite, used, context)
    split_by = context.options.split_by
    if evaluated.training.get("keep_together", not evaluated.training) and not split_by:
        test = with_related(test, by)
    by = groups.scoring_columns(test, by)
    unit = groups.split_unit_column(test, split_by)
    eval_set = ImageEvalSet(test, suite, used["seed"], "test", by, unit, scorer=scorer)
    eval_set = replace(eval_set, trained_grey=evaluated.grey_share)
    # The columns that training used have passed this check already.
    if eval_set.groups and by != tuple(evaluated.data_options.get("group") or ()):
        groups.check_not_too_many(eval_set.groups, eval_set.by)
    note_units(eval_set, context)
    return eval_set, used


def adapt_split_to_model(
    split: ImageDataset, evaluated: EvaluatedModel, title: str, context: LoadContext
) -> ImageDataset:
    """Return `split` converted to the white level and class order that the model expects.

    Raises `InputError` if that is impossible. `title` names the split in messages.
    """
    fit, reasons = scale_for_model(split, evaluated.levels, context)
    if reasons:
        raise InputError(format_failures(dict(zip(reasons, reasons, strict=True))))
    return match_classes(fit, evaluated.classes, title, context)


def _group_columns(
    source: Source,
    split: ImageDataset,
    given: tuple[str, ...] | None,
    run_columns: tuple[str, ...] | None,
) -> tuple[str, ...]:
    """Return the columns to group by: those `given`, or else the run's if the data has them."""
    absent = [name for name in run_columns or () if not groups.has_column(split, name)]
    if given is None and absent and absent != [NONE]:
        source.context.choices.append(
            f"The data has no column {abbreviated_list(absent)} to group by."
        )
        run_columns = None
    return groups.group_columns(given or run_columns, split, source.context)
