"""The types of what `results.json` and `history.jsonl` hold, from single scores up to `Results`.

The values are plain dictionaries. A key that is not required belongs to one task, to one command,
or to some kinds of data.
"""

from collections.abc import Sequence
from typing import Generic, Literal, NotRequired, TypedDict, TypeVar

from scotopic.options.checks import Options
from scotopic.runs.signal_checks import SignalCheck

T = TypeVar("T")


class Estimate(TypedDict):
    """A value with the two ends of its 95% confidence interval."""

    value: float
    low: float
    high: float


class Score(Estimate):
    """The mean score of a set of images, with its confidence interval."""

    count: int  # The number of images.
    units: NotRequired[int]  # How many independent sources, such as bursts, they come from.


class SubsetMeasures(TypedDict, total=False):
    """The extra measures that are reported for a subset of the images."""

    too_small: bool  # True if there are too few images, or independent sets, to rely on the score.
    loss: float  # Every group has it, and so does each slice of a classifier.
    macro_f1: float
    top5: Score  # Only with more than five classes.


class SubsetScore(Score, SubsetMeasures):
    """The score of a group, a slice or another subset of a split."""


class ImageQuality(TypedDict, total=False):
    """Measures of how close a restorer's outputs, or its inputs, are to the targets."""

    fitted: float  # The PSNR after fitting the brightness to the target's.
    ssim: float
    spectrum_gap: float  # The mean distance from the targets' spectrum, in dB.
    spectrum: list[float | None]  # The power in each frequency band, in dB.


class InputQuality(ImageQuality):
    """The scores of a restorer's inputs, before they are restored."""

    value: float  # The PSNR.


class Biases(TypedDict, total=False):
    """The fraction by which a restorer's outputs are too bright."""

    bias: float
    bright_bias: float  # The same, in the brightest spots only.


class PairedMeasures(ImageQuality, Biases, total=False):
    """A restorer's measures besides PSNR, for images that have targets."""

    input: InputQuality
    target: ImageQuality  # Only `spectrum` is set.


class EstimatedMeasures(Biases, total=False):
    """A restorer's estimated measures besides PSNR, for noisy images without targets."""

    input: InputQuality  # Only the PSNR is set.
    removed: float  # The power that was removed, as a share of the noise's.
    structure: float  # The share of what was removed that noise does not explain.
    capped: float  # The share of the images whose PSNR is only an upper bound.
    # The PSNR gain over the input, in dB. None if it is not known to within 1 dB.
    gain: float | None
    least_gain: float | None  # A cautious lower bound on that gain, or None if there is none.


class RestorationMeasures(PairedMeasures, EstimatedMeasures):
    """All the measures that a restorer's test may add to the score of a group."""


class GroupScore(SubsetScore, RestorationMeasures):
    """The score of one real or simulated group."""


class Summary(TypedDict):
    """A model's scores on one split. Higher is better."""

    worst: float
    worst_group: str
    mean: float  # The mean over the groups.
    images: int
    by: list[str]  # The columns that make the groups; none for simulated ones.
    groups: dict[str, GroupScore]
    macro: NotRequired[float]  # The mean over the classes.
    estimated: NotRequired[bool]  # True if there were no targets, so that the scores are estimates.
    metric: NotRequired[str]  # The metric's name. If it is absent, the metric is accuracy.


# Means over the groups or over the classes, under three different weightings.
Means = TypedDict(
    "Means",
    {
        "example": float,  # Weighted by the number of test images.
        "group": NotRequired[float],  # Every group has the same weight.
        "class": NotRequired[float],  # Every class has the same weight.
        "training_share": NotRequired[float],  # Weighted by the number of training images.
    },
)


class ClassMeasures(TypedDict):
    """A classifier's precision, recall and F1 score for one class."""

    precision: Score | None  # None if the class is never predicted.
    recall: Score | None  # None if it has no images.
    f1: float


class ClassDetails(TypedDict, total=False):
    """A classifier's measures by class."""

    class_means: Means  # The means of the per-class recalls.
    classes: dict[str, ClassMeasures]
    confusion: dict[str, dict[str, int]]  # Counts by true label, and then by prediction.


class DetailedScore(SubsetScore, ClassDetails):
    """A score to which a classifier adds its measures by class."""


class FocusScore(DetailedScore):
    """The score of the worst slice that `report_by` named, or else of the worst group."""

    by: str | None  # The column or measure that defines the slice, or None for a group.
    name: str


class SlicingDescription(TypedDict):
    """The properties of one slicing, which is a way of dividing the test images into slices."""

    measured: bool  # True if it is measured from the pixels, and not read from a column.
    ordered: bool
    asked: bool  # True if `report_by` named it.


class SliceResults(TypedDict, total=False):
    """The scores by slice. A restorer has them only with `report_by`."""

    slices: dict[str, dict[str, SubsetScore]]  # By slicing, and then by slice.
    slicings: dict[str, SlicingDescription]
    as_given: DetailedScore  # All test images, without simulated corruption.
    focus: FocusScore


class LightScore(SubsetScore):
    """The score of the real night frames, or of the day frames."""

    brightness: float
    of: list[str]  # The test folders that hold these frames.


class NightScore(LightScore):
    """The score of the real night frames."""

    infrared: NotRequired[int]  # The number of them that are infrared.


class SimulatedScore(SubsetScore):
    """The score at one simulated severity."""

    severity: int


class Light(TypedDict, total=False):
    """The scores at night and by day. Empty without night frames."""

    dark: NightScore
    lit: LightScore
    forecast: SimulatedScore  # At the severity that is closest in brightness to the real night.


class CorruptionScores(TypedDict):
    """A classifier's accuracy under one corruption, at each severity."""

    accuracy: dict[str, float]  # By severity.
    error: float  # The mean over the severities.
    set: Literal["standard", "extra", "other"]
    seen: bool | None  # Whether training used it, if that is known.


class MeanError(TypedDict):
    """The mean error over one set of corruptions."""

    error: float
    count: int  # The number of corruptions that were scored.
    of: int  # The number in the whole set.


class Corruptions(TypedDict):
    """A classifier's scores by corruption."""

    each: dict[str, CorruptionScores]
    means: dict[str, MeanError]  # Under "standard" and "extra".
    simulated: bool  # False if the files were corrupted already.


class Breakdown(TypedDict, Generic[T]):
    """One measure, taken in each group and in each slice."""

    groups: dict[str, T]
    simulated: NotRequired[dict[str, T]]  # The simulated groups, if `groups` are real ones.
    slices: dict[str, dict[str, T]]  # By slicing, and then by slice.


class TrustScore(TypedDict):
    """The calibration of a classifier on a set of images, and the quality of its trusted labels."""

    calibration_error: float
    trusted: float  # The share of the labels that are trusted.
    precision: Score | None  # The accuracy of the trusted labels, if there are any.
    reasons: dict[str, int]  # The number of untrusted labels, by the reason for doubt.


class TrustResults(Breakdown[TrustScore]):
    """The `TrustScore` of a calibrated classifier in each group and slice of the test images."""

    wanted: float  # The precision that trusted labels should have.
    as_given: TrustScore
    light: dict[str, TrustScore]  # Under "dark" and "lit".


class FurtherScores(SliceResults, total=False):
    """The scores that only the test has, beyond the `Summary` that validation also has."""

    simulated: dict[str, GroupScore]  # The simulated groups, if `groups` are real ones.
    # Absent for a restorer:
    unit: str | None  # The column whose values mark related images.
    means: Means  # The means over the groups.
    light: Light
    # Only for a classifier:
    classes: dict[str, dict[str, Score]]  # The accuracy by group, and then by class.
    corruptions: Corruptions
    trust: TrustResults


class FullSummary(Summary, FurtherScores):
    """A model's scores on the test images."""


class NightForecast(TypedDict):
    """The range in which the accuracy on real night frames is expected."""

    low: float
    high: float
    day: float  # The accuracy on day frames.
    simulated: float  # The mean accuracy over the simulated severities.


class Mistake(TypedDict):
    """A test image that a classifier got wrong."""

    path: str
    label: str
    prediction: str
    confidence: float


class ThresholdEffect(TypedDict):
    """The errors that a decision threshold makes on a set of images.

    A rate is None if there are no images to compute it from.
    """

    # Only under `promises`:
    promised: NotRequired[bool]  # Whether the miss rate is guaranteed in this slice.
    # The number of this slice's independent images on which the threshold was chosen.
    examples: NotRequired[int]
    missed: SubsetScore | None  # The share of the target class that is not flagged.
    false_alarms: SubsetScore | None  # The share of the other classes that is flagged.
    precision: SubsetScore | None


# A threshold on the probability of the target class, and how it was chosen.
ThresholdChoice = TypedDict(
    "ThresholdChoice",
    {
        "class": str,
        "miss_rate": float,
        "confidence": float,  # The statistical confidence with which the miss rate is guaranteed.
        "value": float,
        "hardest": str,  # The slice that needed the lowest threshold.
        "chosen_on": str,  # A description of the images on which it was chosen.
        "examples": int,  # The number of those images.
        "needed": int,  # The number of independent images that the guarantee requires.
    },
)


class ThresholdResults(ThresholdChoice, Breakdown[ThresholdEffect]):
    """The threshold of `target_class`, and its effects on the test images."""

    as_given: ThresholdEffect
    promises: dict[str, ThresholdEffect]  # By the title of each real slice.


# A row of a restorer's `samples.png`. Its `case` is "best", "median", "worst" or the like.
SampleRow = TypedDict("SampleRow", {"case": str, "name": str, "psnr": float, "input psnr": float})


class SplitSizes(TypedDict):
    """The number of images in each split. An evaluation has only `test`."""

    train: NotRequired[int]
    val: NotRequired[int]
    test: int


class TrainingCounts(TypedDict):
    """The number of training images in each class, and in each group that the columns `by` make."""

    classes: dict[str, int]
    by: list[str]
    groups: dict[str, int]


class DataDescription(TypedDict):
    """A description of the data of a run or an evaluation: the `data` entry of its results."""

    path: str  # The path, or a public data set's name. Empty for data given as Python objects.
    splits: SplitSizes
    shape: NotRequired[Sequence[int]]  # (C, H, W).
    seen: NotRequired[list[str] | None]  # The corruptions that training used, if that is known.
    groups: NotRequired[dict[str, int]]  # The number of training images in each real group.
    training_groups: NotRequired[Sequence[str]]  # In the order of an epoch's `group_weights`.
    # Absent for a restorer:
    classes: NotRequired[Sequence[str]]
    class_counts: NotRequired[dict[str, int]]  # The number of training images in each class.
    training_counts: NotRequired[TrainingCounts]
    resized_before_corruption: NotRequired[int]  # The number of images.
    not_held_out: NotRequired[int]  # The number of test images that are related to training ones.
    # Only for a restorer:
    paired: NotRequired[bool]  # Whether the inputs have targets.
    tested_on: NotRequired[str]  # Such as "training scenes", if the test has no new scenes.


class RanOn(TypedDict):
    """The hardware and the floating-point precision with which an epoch was trained."""

    device: str
    ranks: int
    threads: int
    precision: str
    compiled: bool


class FirstStage(TypedDict):
    """The first stage of JTT or EIIL, which infers weights or groups."""

    epochs: int
    finding: str


class Epoch(TypedDict):
    """One epoch of a run: a line of `history.jsonl`."""

    format: NotRequired[int]  # The version of the file's format.
    epoch: int  # From 1.
    lr: float  # At the epoch's last step.
    train_loss: float
    skipped_steps: int  # The number of steps that were skipped because of infinity or NaN.
    train_seconds: float
    batch_seconds: float  # The part of that time that was spent waiting for batches.
    compile_seconds: float
    ran_on: RanOn
    val: NotRequired[Summary]  # Only a first stage lacks it, and the history omits that stage.
    val_seconds: NotRequired[float]
    # What the built-in methods record. A method of your own may add other keys.
    warming_up: NotRequired[bool]  # The method's penalty has not begun.
    group_weights: NotRequired[list[float]]
    probe_losses: NotRequired[list[float]]  # By group.
    supervised_gradient: NotRequired[float]  # The mean norm.
    critic_gradient: NotRequired[float]  # The mean norm.
    gradient_cosine: NotRequired[float]  # Between those two gradients.
    critic_distance: NotRequired[float]


class RunFacts(TypedDict):
    """The entries of `results.json` that describe the run, as opposed to its test scores."""

    method: str | None  # None for a model that scotopic did not train.
    options: Options
    data: DataDescription
    notes: list[str]
    # Only for a training run:
    requested_method: NotRequired[str]  # "auto", or the method itself.
    train_seconds: NotRequired[float]  # Without compiling, validation or saving.
    ran_on: NotRequired[RanOn]  # As in the last epoch.
    selected_epoch: NotRequired[int]
    val: NotRequired[Summary]  # The validation scores of the selected epoch.
    first_stage: NotRequired[FirstStage]
    # Only for an evaluation:
    training: NotRequired[Options]  # The options that the model was trained with.


class Audit(TypedDict, total=False):
    """The entries of `results.json` that only the evaluation of a classifier has."""

    mistakes: list[Mistake]  # The most confident mistakes among the images of `test["focus"]`.
    threshold: ThresholdResults


class Supplements(TypedDict, total=False):
    """The entries of `results.json` that are derived from the scores of the test."""

    night_forecast: NightForecast
    time_series: (
        SignalCheck  # How much signal the movie filter keeps, for a denoiser of time series.
    )
    # What `samples.png` shows: the group of each column, or a restorer's rows.
    samples: list[str] | list[SampleRow]


class Outcome(RunFacts, Audit, Supplements):
    """The results as a task assembles them, before they are written."""

    test: FullSummary


class Timing(TypedDict, total=False):
    """The time of a whole run, where that is measured."""

    run_seconds: float  # From reading the data to the test.


class Results(Outcome, Timing):
    """The results of a run or an evaluation, as stored in `results.json`."""

    format: int  # The version of the file's format.
    metric: str  # "accuracy", from 0 to 1; or "psnr", in dB.
    warnings: list[str]  # The notes that warn of something that can make a result wrong.
