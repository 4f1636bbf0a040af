"""Score a classifier of our own, or one from elsewhere."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from scotopic.corruptions.base import ladder_for
from scotopic.corruptions.suite import suite_for
from scotopic.data import groups
from scotopic.data.context import LoadContext, inheriting
from scotopic.data.large_sets import leak_description
from scotopic.data.layouts import Data, source_of
from scotopic.data.provenance import settle_copies_white
from scotopic.data.related import with_related
from scotopic.data.sources import Source, all_of
from scotopic.data.split import Split
from scotopic.data.splitting import matched
from scotopic.data.white import for_model
from scotopic.errors import InputError, some
from scotopic.models.onnx_network import OnnxNetwork
from scotopic.options.checks import Options, flag
from scotopic.options.data import NONE
from scotopic.options.evaluate import FOREIGN_OPTIONS
from scotopic.options.noise import NIGHT, NOISE_OPTIONS, default_corruption
from scotopic.options.noise_conflicts import check_noise
from scotopic.planning.noise import check_shape, kept_noise, note_suite, sensor_of
from scotopic.runs.folder import EVALUATION_FILES
from scotopic.runs.models import STORED_DATA_OPTIONS
from scotopic.runs.onnx_files import read_document
from scotopic.runs.results import Facts
from scotopic.tasks.base import EvaluationRequest
from scotopic.tasks.classify.audit.details import write_details
from scotopic.tasks.classify.audit.evaluated import EvaluatedModel, evaluated_export, evaluated_run
from scotopic.tasks.classify.audit.foreign import check_foreign, evaluated_foreign, names_network
from scotopic.tasks.classify.audit.held_out import held_out
from scotopic.tasks.classify.audit.thresholds import check_target, target_of
from scotopic.tasks.classify.results import note_resizing, note_units, write_findings
from scotopic.tasks.classify.scores.alarms import chance_notes
from scotopic.tasks.classify.scores.findings import Findings
from scotopic.tasks.classify.scores.scoring import LabelEvalSet
from scotopic.tasks.classify.scores.slices import Slicing, can_slice, slicings
from scotopic.training.device import choose_device

log = logging.getLogger(__name__)


_OWN_PREPROCESSING = "check --white-level, and that these images are of the kind that it saw."
_FOREIGN_PREPROCESSING = (
    "check --mean, --std, --scale, --channel-order and --image-size, and the order of --classes."
)


def evaluate(request: EvaluationRequest) -> None:
    name, data, output, given = request.model, request.data, request.output, dict(request.given)
    check_target(given)
    evaluated, graph = _opened(name, given, allow_code=request.allow_code)
    device = _device(given.pop("device", "auto"), graph)
    used = noise_of(evaluated, given) | given
    check_noise(used)
    source = source_like(data, given, evaluated.data_options if evaluated else {})
    if evaluated is None:
        evaluated, source = evaluated_foreign(name, graph, given, source)
    check_target(given, evaluated.classes)
    if used["corruption"] != NONE:
        used.setdefault("ladder", ladder_for(*evaluated.shape[1:]))
    check_shape(used, evaluated.shape)
    classifier, context = evaluated.build().to(device), source.context
    test, validation = held_out(source, evaluated, validation="target_class" in given)
    resized = note_resizing({"test": test}, context, evaluated.settings)
    eval_set, used = eval_set_of(test, source, evaluated, used)
    slices, target = _slicings(eval_set.split, evaluated, given, context), None
    if "target_class" in given:
        validation = validation and fitted_to(validation, evaluated, "validation", context)
        target = target_of(given, eval_set, validation, slices)
    for note in context.notes:
        log.warning(note)
    output.create()
    found = Findings.of(classifier, eval_set, slices, target.label if target else 0)
    remedy = _OWN_PREPROCESSING if evaluated.training else _FOREIGN_PREPROCESSING
    alarms = chance_notes(found.as_given, eval_set.split.classes, remedy)
    for alarm in alarms:
        log.warning(alarm)
    threshold = target.threshold(classifier) if target else None
    output.create(replacing=EVALUATION_FILES)
    facts: Facts = {
        "method": evaluated.training.get("method"),
        "training": evaluated.training,
        "options": {"model": name, **used, **evaluated.settings},
        "data": {"path": source_of(data), "resized_before_corruption": resized}
        | _description(eval_set, evaluated, used),
        "notes": alarms + context.notes,
    }
    write_findings(output.path, found, facts, **write_details(output.path, found, threshold))


def _opened(
    name: str, given: Options, *, allow_code: bool
) -> tuple[EvaluatedModel | None, OnnxNetwork | None]:
    """A model of our own, or None for one that must wait for the data; and an ONNX file's graph."""
    path, evaluated, graph = Path(name).expanduser(), None, None
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        graph = OnnxNetwork(path)
        if document := read_document(graph, path):
            evaluated = evaluated_export(graph, path, document)
    elif not names_network(name):
        evaluated = evaluated_run(name, allow_code=allow_code)
    if evaluated is None:
        check_foreign(name, graph, given)
    elif idle := [option for option in FOREIGN_OPTIONS if option in given]:
        raise InputError(
            f"{flag(idle[0])} is for a model from elsewhere, and {name} knows its own. Drop it."
        )
    return evaluated, graph


def _device(name: str, graph: OnnxNetwork | None) -> str:
    if graph and name not in ("auto", "cpu"):
        raise InputError(f"An ONNX file is scored on the CPU. Drop --device {name}.")
    return choose_device("cpu" if graph else name)


def noise_of(evaluated: EvaluatedModel | None, given: Options) -> dict[str, Any]:
    """The run's options of noise, where the `given` ones leave room for them."""
    if evaluated is None:
        return {"corruption": default_corruption(given), "seed": 0}
    kept = kept_noise(evaluated.training, given)
    if kept.get("corruption") == NIGHT:  # It has no ladders, so --ladder selects shot noise.
        kept["corruption"] = default_corruption(given)
    return kept | {"seed": evaluated.seed}


def source_like(data: Data, given: Options, of_the_run: Options) -> Source:
    """Read the data as the run read its own, less the options that name what it lacks."""
    inherited = {
        name: value
        for name, value in of_the_run.items()
        if name in STORED_DATA_OPTIONS and name not in ("image_size", "white_level", "group")
    }
    source = inheriting(inherited, given, lambda context: Source.of(data, context))
    if "white_level" not in given:
        first = next(iter(source.listings.values()))
        settle_copies_white(of_the_run.get("white_level"), first, source.context)
    return source


def eval_set_of(
    test: Split, source: Source, evaluated: EvaluatedModel, used: Options
) -> tuple[LabelEvalSet, dict[str, Any]]:
    """Also the options `used`, with the sensor's settled."""
    context = source.context
    by = _group_columns(source, test, used.get("group"), evaluated.data_options.get("group"))
    if "split_by" in used:
        groups.check_column(test, used["split_by"], "--split-by")
    test = fitted_to(test, evaluated, "test", context)
    used = {**used, **sensor_of(test, used, context)}
    robust = evaluated.training.get("robust_light", not evaluated.training)
    suite = suite_for({**used, "robust_light": robust}, evaluated.shape)
    note_suite(suite, used, context)
    split_by = context.options.split_by
    if evaluated.training.get("keep_together", not evaluated.training) and not split_by:
        test = with_related(test, by)
    by = groups.scoring_columns(test, by)
    eval_set = LabelEvalSet(test, suite, used["seed"], "test", by, groups.unit_of(test, split_by))
    eval_set = replace(eval_set, trained_grey=evaluated.grey_share)
    if eval_set.groups and by != tuple(
        evaluated.data_options.get("group") or ()
    ):  # Those passed in training.
        groups.check_not_too_many(eval_set.groups, eval_set.by)
    note_units(eval_set, context)
    return eval_set, used


def fitted_to(split: Split, evaluated: EvaluatedModel, title: str, context: LoadContext) -> Split:
    fit, reasons = for_model(split, evaluated.levels, context)
    if reasons:
        raise InputError(all_of(dict(zip(reasons, reasons, strict=True))))
    return matched(fit, evaluated.classes, title, context)


def _slicings(
    test: Split, evaluated: EvaluatedModel, given: Options, context: LoadContext
) -> dict[str, Slicing]:
    if "report_by" in given:
        return slicings(test, given["report_by"])
    names = evaluated.record.report_by
    if absent := [name for name in names if not can_slice(test, name)]:
        context.choices.append(f"The data has no column {some(absent)} to report by.")
    return slicings(test, [name for name in names if name not in absent])


def _description(
    eval_set: LabelEvalSet, evaluated: EvaluatedModel, used: Options
) -> dict[str, Any]:
    counts = evaluated.counts
    if not counts.by and any(used.get(k) != evaluated.training.get(k) for k in NOISE_OPTIONS):
        counts = replace(counts, groups={})  # Training's severities meant something else.
    return {
        "shape": eval_set.split.shape,
        "classes": eval_set.split.classes,
        "splits": {"test": len(eval_set.split)},
        "seen": evaluated.seen,
        "training_counts": asdict(counts),
        **leak_description(eval_set.split),
    }


def _group_columns(
    source: Source, split: Split, given: tuple[str, ...] | None, of_the_run: tuple[str, ...] | None
) -> tuple[str, ...]:
    absent = [name for name in of_the_run or () if not groups.has_column(split, name)]
    if given is None and absent and absent != [NONE]:
        source.context.choices.append(f"The data has no column {some(absent)} to group by.")
        of_the_run = None
    return groups.group_columns(given or of_the_run, split, source.context)
