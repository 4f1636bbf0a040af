"""Classification: a label for each image."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.layouts import Data
from scotopic.data.datasets.layouts.folders import check_spelling
from scotopic.data.datasets.layouts.listing import Listing
from scotopic.data.pixels.arrays import Shape
from scotopic.data.splits.missing import check_classes
from scotopic.errors import abbreviated_list
from scotopic.evaluation.eval_set import FULL_TEST
from scotopic.evaluation.findings import Findings
from scotopic.evaluation.labels import LABELS, Answers
from scotopic.inference.backend import PredictSettings
from scotopic.methods.registry import AUTO
from scotopic.models.config import ModelConfig
from scotopic.options.checks import Options
from scotopic.options.train import TrainOptions
from scotopic.pipeline.assembly import task_for
from scotopic.pipeline.image_task import ImageTask, OptionSelectionInputs, TrainingInputs
from scotopic.planning.recipes import resolve
from scotopic.reports import promises
from scotopic.reports.pages import picture_at, write_report
from scotopic.reviewing.page import review
from scotopic.runs.folder import MISTAKES, Run
from scotopic.runs.models import SavedModel
from scotopic.runs.results import Outcome
from scotopic.tasks.classify.alarms import collapse_notes
from scotopic.tasks.classify.backend import ClassifierBackend
from scotopic.tasks.classify.diagnose import diagnose
from scotopic.tasks.classify.distillation import check_teacher, split_options_of_teacher
from scotopic.tasks.classify.evaluate import evaluate
from scotopic.tasks.classify.outline import OUTLINE
from scotopic.tasks.classify.predictions import LabelFormat
from scotopic.tasks.classify.quantization import quantizer
from scotopic.tasks.classify.results import label_results
from scotopic.tasks.classify.selection.defaults import select_options
from scotopic.tasks.classify.selection.groups import balancing_helps
from scotopic.tasks.classify.workload import Classification

log = logging.getLogger(__name__)

_PROBE_CONTINUED = (
    "Training continues from the earlier linear probe by gradient steps. Fitting the probe again "
    "is usually better: include the earlier images, and give no option such as --epochs or --lr."
)


class ClassifyTask(ImageTask[Answers]):
    """The classification task's implementation of the shared training and evaluation pipeline."""

    name, scorer = OUTLINE.name, LABELS

    def with_targets(self, dataset: ImageDataset) -> ImageDataset:
        """Return `dataset` unchanged, because its class labels are already the targets."""
        return dataset

    def result_format(
        self, saved: SavedModel[ModelConfig], settings: PredictSettings
    ) -> LabelFormat:
        """Return the object that converts the model's outputs to predictions and CSV columns."""
        return LabelFormat(saved, settings)

    def backend(
        self, saved: SavedModel[ModelConfig], settings: PredictSettings
    ) -> ClassifierBackend:
        """Load the saved classifier, and return the backend that `predict` runs."""
        return ClassifierBackend(saved, settings)

    def inherited_options(self, data: Data, given: Options) -> Options:
        """Return the options with which `--teacher` split its data, or {} without a teacher."""
        return split_options_of_teacher(given["teacher"], data) if given.get("teacher") else {}

    def check_listing(self, listing: Listing, shape: Shape, asked: Options) -> None:
        """Raise `InputError` if the class folders are ambiguous or the teacher does not fit.

        Folders are ambiguous if their names differ only in case or spacing, which
        `--no-keep-together` allows. A `--teacher` must know every class, and take the channel count
        of `shape`. `asked` holds the user's options. No image has been decoded yet.
        """
        # --no-keep-together takes the data exactly as it is.
        if asked.get("keep_together") is not False:
            check_spelling(listing)
        if teacher := asked.get("teacher"):
            check_teacher(teacher, listing.classes, shape[0])

    def check_training(self, train: ImageDataset) -> None:
        """Raise `InputError` for an empty class, a single class, or images of one pixel."""
        check_classes(train)

    def select_options(self, choice: OptionSelectionInputs) -> TrainOptions:
        """Choose the network, exposure, mirroring and method by short trials on the images.

        Returns the final training options, and adds the reasons to `choice.context`. The user's own
        options are kept, and no trials are run for a benchmark.
        """
        facts, splits, asked, first = (
            choice.facts,
            choice.splits,
            choice.asked,
            choice.cluster.broadcast,
        )
        values = {"calibrate": not facts.benchmark, **choice.values}
        options, auto = resolve(self.recipe, values, facts), asked.get("method", AUTO) == AUTO
        # Machines round differently, so all processes use the choices of the first.
        if not facts.benchmark:
            notes: list[str] = []
            values |= first(select_options(splits, options, asked, choice.cache, notes.append))
            options = resolve(self.recipe, values, facts)
            trial = partial(balancing_helps, splits.train, splits.val, options, choice.cache)
            if auto and options.groups and not first(trial(notes.append)):
                options = resolve(self.recipe, values, replace(facts, balance_groups=False))
            if auto and facts.earlier_probe and not options.probe:
                notes.append(_PROBE_CONTINUED)
            choice.context.choices += first(notes)
        if "model" not in asked and (facts.benchmark or not auto):
            _, height, width = splits.train.shape
            message = "The model is %s, chosen for images of %s×%s pixels; --model names another."
            log.info(message, options.model, width, height)
        return options

    def describe(self, train: ImageDataset) -> str:
        """Return the line of the training summary that counts and names the classes."""
        return f"{len(train.classes)} classes: {abbreviated_list(train.classes)}"

    def workload(self, inputs: TrainingInputs[Answers]) -> Classification:
        """Build the object that supplies the trainer with batches, the model and validation.

        A linear probe is finally refitted with the validation images added, unless the data came
        with its own validation split or the run is part of a study.
        """
        options = inputs.options
        is_study = FULL_TEST.get() or options.per_class or not options.keep_together
        data = inputs.train, inputs.classes, inputs.validation, inputs.unlabelled, inputs.cache
        return Classification(
            options, *data, spare_validation=not (inputs.own_validation or is_study)
        )

    def extended_results(self, findings: Findings[Answers], results: Outcome) -> Outcome:
        """Return `results` with a classifier's own entries, such as the scores by class."""
        return label_results(findings, results)

    def alarms(self, findings: Findings[Answers], results: Outcome) -> list[str]:
        """Return a warning if some classes are rarely recognised, and otherwise an empty list."""
        counts = results["data"].get("class_counts")
        return collapse_notes(findings.as_given, findings.eval_set.split.classes, counts)

    def write_report(self, folder: Path) -> None:
        """Write the HTML report from the results in `folder`, with any picture of the mistakes."""
        mistakes = picture_at(folder / MISTAKES) if Run(folder).results.get("mistakes") else ""
        write_report(folder, "classify/report.html", promises=promises, mistakes=mistakes)


CLASSIFY = replace(
    task_for(ClassifyTask(), OUTLINE),
    evaluate=partial(evaluate, ClassifyTask()),
    diagnose=diagnose,
    quantizer=quantizer,
    review=review,
)
