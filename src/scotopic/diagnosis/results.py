"""The types of what `scotopic.diagnose` returns, and `diagnosis.json` holds."""

from typing import Literal, NotRequired, TypedDict

from scotopic.options.checks import Options
from scotopic.runs.results import Estimate, Score

# The kinds of OOD score: the paper's, which needs a labelled batch; a label-free variant that needs
# only the image; and 1 − max p.
ScoreKind = Literal["paper", "label_free", "confidence"]


class Sharpness(Estimate):
    """The rise in the loss at the first-order worst point within the radius `rho`."""

    rho: float


class CheckedEstimate(Estimate):
    """An estimate from an iterative method, with a flag for whether it converged."""

    converged: bool  # If not, take the value as rough.


class HessianEstimate(CheckedEstimate):
    count: int  # The number of examples used, which may be only part of the group's sample.


class Eigenvalue(HessianEstimate):
    residual: float  # ‖Hv − λv‖: a true eigenvalue lies within this distance of the value.


class Hessian(TypedDict):
    eigenvalue: Eigenvalue  # The largest.
    trace: HessianEstimate


class Surface(TypedDict):
    """The loss on a plane through the weights, spanned by two random directions."""

    steps: list[float]  # The grid's coordinates along each direction.
    losses: list[list[float | None]]  # By row and column; None where the loss is not finite.
    rim: Estimate | None  # The mean rise from the centre to the edge; None if not finite.
    count: int  # The number of examples used.


class MatrixNorms(TypedDict):
    spectral: float
    frobenius: float


class GradientNorms(TypedDict):
    gradient: Estimate  # The norm of the whole gradient.
    layers: dict[str, MatrixNorms]  # Of each weight matrix's gradient, by the parameter's name.


class ConfidenceBin(Score):
    """The accuracy on examples of similar confidence."""

    confidence: float  # The bin's mean.


class CoveragePoint(Score):
    """The accuracy on the most confident examples."""

    coverage: float  # The share of the examples that is kept.
    threshold: float  # The lowest confidence among them.


class Calibration(TypedDict):
    """How well confidence matches accuracy. For a calibrated run, after its calibration."""

    error: Estimate  # The expected calibration error.
    overconfidence: Estimate  # The mean confidence minus the accuracy.
    bins: list[ConfidenceBin]
    coverage: list[CoveragePoint]


class OodScores(TypedDict):
    scores: dict[ScoreKind, list[float]]  # One for each example. Higher is more unusual.
    auroc: NotRequired[dict[ScoreKind, Estimate]]  # Against the reference group, which has none.


class TailIndex(CheckedEstimate):
    """The tail index α of the gradient noise: 2 for Gaussian noise, and less for heavier tails."""

    batch_size: int  # The number of examples in each gradient.


class Capacity(TypedDict):
    """The generalization bounds of a two-layer network."""

    measure: float  # Lower predicts a smaller generalization gap.
    rademacher: Estimate  # A bound on the Rademacher complexity.
    lipschitz: float  # The steepest slope of the loss by the outputs, in the sample.
    training_examples: int  # The size of training set that the bound is for.


class GroupMeasures(TypedDict, total=False):
    """A measure is absent if it was not requested, or if `left_out` gives a reason."""

    sharpness: list[Sharpness]  # One for each radius.
    hessian: Hessian
    surface: Surface
    norms: GradientNorms
    calibration: Calibration
    ood: OodScores
    tail: TailIndex
    capacity: Capacity


class GroupDiagnosis(GroupMeasures):
    """The measures of one model on one group."""

    loss: Estimate


class GalleryImage(TypedDict):
    group: str
    index: int  # Its position in the group's `examples`.
    score: float
    label: int
    predicted: int
    png: str  # In base 64.


class Omission(TypedDict):
    """A measure that could not be taken."""

    measure: str
    reason: str
    groups: list[str]


class ModelMeasures(TypedDict, total=False):
    """The optional measures that belong to no single group."""

    layers: dict[str, MatrixNorms]  # Of each weight matrix, by the parameter's name.
    gallery: dict[ScoreKind, list[GalleryImage]]  # The images with the highest OOD scores.


class ModelDiagnosis(ModelMeasures):
    name: str
    parameters: int  # The number of weights that the measures vary.
    worst_group: str  # The group with the highest loss.
    groups: dict[str, GroupDiagnosis]
    left_out: list[Omission]


class GroupSample(TypedDict):
    """The examples of one group that were measured."""

    count: int
    of: int  # The size of the group before sampling.
    examples: list[str | int]  # File names, or positions in the loader's order.


class Diagnosis(TypedDict):
    """The result of `scotopic.diagnose`."""

    format: int
    options: Options
    notes: list[str]
    classes: list[str]  # Empty for a module or a restorer.
    by: list[str]  # The columns that make the groups; none for simulated ones.
    reference: str  # The group that the others are compared with: severity 0, or the largest.
    models: list[ModelDiagnosis]  # The model, and then the one given as `against`.
    groups: dict[str, GroupSample]
