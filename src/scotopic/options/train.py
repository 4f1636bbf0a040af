"""The options of `train`: one definition for the command line, the config file and Python."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Final, Literal, Self, get_type_hints

from pydantic import Field

from scotopic.options.checks import Options
from scotopic.options.data import NONE, DataOptions, Names, PathText, PathTexts
from scotopic.options.noise import NoiseOptions

Schedule = Literal["paper", "cosine", "linear", "constant", "convex", "nonconvex"]
Precision = Literal["float32", "bfloat16", "float16"]
Exposure = Literal["none", "gain", "local", "log"]
Brightness = Literal["follow", "estimate", "fixed"]
Selection = Literal["worst", "mean", "macro", "last"]

CROSS_ENTROPY: Final = "cross-entropy"
FLOAT32: Final = "float32"
ADAPTIVE = ("adamw", "muon")  # The optimizers that take no --momentum.
CLIPPED_SCHEDULES = ("convex", "nonconvex")
PROBE = "probe"  # A value of the methods' option `adversary`.

_HUGE = 1e30  # Optimizers fail on factors near the end of float32's range.

# The options that a resumed run may change: they fit it to a machine, or shape only its report.
FREE_ON_RESUME = frozenset(
    {"device", "accumulate", "precision", "compile", "report_by", "tensorboard"}
)


@dataclass(frozen=True, kw_only=True)
class TrainOptions(NoiseOptions, DataOptions):
    """Every option of a run, settled. None means that it does not apply.

    The defaults here are the SharpDRO paper's. Those in `planning/recipes.py` go before them.
    """

    task: Annotated[
        str,
        Field(
            description="Labels, or target images. Default: restore for pairs, as in input/ "
            "and target/ or low/ and high/, else classify."
        ),
    ] = "classify"
    method: Annotated[
        str, Field(description="How to train: ours, or package.module:Class. Default: auto.")
    ]
    model: Annotated[
        str,
        Field(
            description="fast, small, a wide ResNet such as wrn-28-2; the pretrained dinov2, "
            "dinov2-base or timm:NAME; unet; or package.module:factory."
        ),
    ] = "small"
    width: Annotated[
        int | None,
        Field(
            ge=8,
            le=512,
            description="For --model fast: the channels of its first stage. Twice the width "
            "takes about three times as long.",
        ),
    ] = None
    network_size: Annotated[
        int | None,
        Field(
            ge=8,
            description="Shrink larger images to this longer side inside the model, after any "
            "corruption. dinov2 and dinov2-base also enlarge smaller images.",
        ),
    ] = None
    exposure: Annotated[
        Exposure,
        Field(
            description="The model's own correction of the light. gain brightens a dark image, "
            "local evens out the contrast within it, and log also lifts deep shadows."
        ),
    ] = "none"
    weights: Annotated[
        PathText | None,
        Field(
            description="One of your runs to go on from, a file of weights, or none. Default: "
            "timm's own."
        ),
    ] = None
    freeze: Annotated[
        bool | None, Field(description="Train only the last layer of a pretrained model.")
    ] = None
    probe: Annotated[
        bool | None,
        Field(
            description="For dinov2 and dinov2-base: spend the first epoch on fitting the last "
            "layer by cross-validated logistic regression. Later epochs replace that result only "
            "if they beat it on the validation images."
        ),
    ] = None
    budget: Annotated[
        float | None,
        Field(
            gt=0,
            le=_HUGE,
            description="About how many seconds the run should take on two processor cores. It "
            "guides the network that auto chooses, and never cuts a run short. Default: 300.",
        ),
    ] = None
    unlabelled: Annotated[
        PathTexts | None,
        Field(
            description="Frames or videos without labels, from where the model will work. The "
            "simulated night is fitted to them, and the model learns from them."
        ),
    ] = None
    teacher: Annotated[
        PathText | None,
        Field(description="One of your runs, whose answers a small network is to learn."),
    ] = None
    calibrate: Annotated[
        bool | None,
        Field(description="Fit the confidence to validation images, and learn when to doubt."),
    ] = None
    robust_light: Annotated[
        bool | None,
        Field(
            description="Ignore a camera's information bar and timestamp, and count infrared "
            "--unlabelled frames as night."
        ),
    ] = None
    mix: Annotated[
        Literal["none", "poisson"],
        Field(description="poisson freezes each training image at one severity, dark ones rare."),
    ] = "none"
    degrade: Annotated[
        bool, Field(description="Corrupt the training images afresh at each step.")
    ] = False
    tilt: Annotated[
        float,
        Field(
            ge=0,
            le=1,
            description="The share of --degrade's draws that go straight to severity 5. The rest "
            "fall evenly on 0 to 5.",
        ),
    ] = 0.0
    spare: Annotated[
        float,
        Field(
            ge=0,
            lt=1,
            description="The share of images that --degrade leaves as they are, in each epoch.",
        ),
    ] = 0.0
    keep_together: Annotated[
        bool,
        Field(
            description="Keep related images in one split, such as the frames of a burst. They "
            "are found by columns, folders, names, capture times and pixels. Adding other "
            "images then rarely moves an image to another split, and "
            "copies of training images are never scored."
        ),
    ] = False
    per_class: Annotated[
        int | None,
        Field(ge=1, description="Train on at most this many images of each class. Default: all."),
    ] = None
    flip: Annotated[bool, Field(description="Mirror training images at random.")] = True
    shift: Annotated[
        float,
        Field(
            ge=0,
            le=0.5,
            description="Move training images at random by up to this share of each side.",
        ),
    ] = 0.0
    patch_size: Annotated[
        int | None, Field(ge=8, le=4096, description="To restore: the training patches' side.")
    ] = None
    epoch_patches: Annotated[
        int | None,
        Field(ge=0, description="To restore: the patches in an epoch, or 0 to cover each image."),
    ] = None
    noisy: Annotated[
        bool | None,
        Field(
            description="To restore, without targets: the images are noisy. With --no-noisy they "
            "are clean, and get a corruption."
        ),
    ] = None
    neighbours: Annotated[
        int | None,
        Field(ge=0, le=4, description="To restore a stack: the planes used on each side of one."),
    ] = None
    brightness: Annotated[
        Brightness | None,
        Field(
            description="To restore: the output's gain and offset follow the input's, are "
            "estimated for each image, or are fixed in the network."
        ),
    ] = None
    noisy_targets: Annotated[
        bool | None,
        Field(description="To restore: each target is a second frame, as noisy as its input."),
    ] = None
    loss: Annotated[
        Literal["cross-entropy", "mse", "l1"], Field(description="Of each example.")
    ] = CROSS_ENTROPY
    label_smoothing: Annotated[
        float | None,
        Field(ge=0, lt=1, description="The share of each label that is spread over all classes."),
    ] = None
    epochs: Annotated[int, Field(ge=1, description="Passes over the training images.")] = 200
    batch_size: Annotated[int, Field(ge=1, description="The most images in one step.")] = 100
    accumulate: Annotated[
        int, Field(ge=1, description="Run each batch in this many parts, to save memory.")
    ] = 1
    optimizer: Annotated[
        Literal["sgd", "adamw", "muon"], Field(description="What takes the steps.")
    ] = "sgd"
    lr: Annotated[float, Field(gt=0, le=_HUGE, description="The peak learning rate.")] = 0.03
    momentum: Annotated[float | None, Field(ge=0, lt=1, description="For sgd only.")] = 0.9
    weight_decay: Annotated[
        float, Field(ge=0, le=_HUGE, description="How strongly the weights are drawn to zero.")
    ] = 5e-4
    schedule: Annotated[
        Schedule,
        Field(
            description="The paper's three steps, a warm-up and then a cosine or a line, no "
            "change, or the rates and thresholds of Theorems 6 (convex) and 7 for clipped SGD."
        ),
    ] = "paper"
    clip: Annotated[
        float | None, Field(gt=0, le=_HUGE, description="Shorten longer gradients to this norm.")
    ] = None
    tail_index: Annotated[
        float | None, Field(gt=1, le=2, description="α, for the convex and nonconvex schedules.")
    ] = None
    average: Annotated[
        bool | None,
        Field(description="Keep the average of the weights, in which step k counts k times."),
    ] = None
    select: Annotated[Selection, Field(description="Which validation score picks the epoch.")] = (
        "worst"
    )
    min_group_size: Annotated[
        int, Field(ge=1, description="Smaller validation groups do not pick the epoch.")
    ] = 20
    report_by: Annotated[
        Names | None,
        Field(
            description="Slice the report by these columns, or by brightness, noise or monochrome, "
            "which are measured; or none. It never changes the training."
        ),
    ] = None
    seed: Annotated[
        int, Field(ge=0, lt=2**63, description="Fixes splits, noise, order and weights.")
    ] = 0
    data_seed: Annotated[
        int | None,
        Field(
            ge=0,
            lt=2**63,
            description="Fixes the splits, the mix and the held-out noise alone. Default: --seed.",
        ),
    ] = None
    device: Annotated[
        str, Field(description="cpu, cuda, cuda:N, mps, or auto: cuda if there is one.")
    ] = "auto"
    precision: Annotated[
        Precision,
        Field(
            description="Of the network's arithmetic in training. Weights stay float32, "
            "and tests give the labels of float32."
        ),
    ] = FLOAT32
    compile: Annotated[bool, Field(description="Use torch.compile.")] = False
    tensorboard: Annotated[
        bool | None, Field(description="Also write each epoch's curves to RUN/tensorboard.")
    ] = None
    method_options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def groups(self) -> tuple[str, ...]:
        """The columns that give the user's groups, if there are any."""
        return () if self.group is None or self.group == (NONE,) else self.group

    @property
    def probing(self) -> bool:
        return self.method_options.get("adversary") == PROBE

    @property
    def is_probe_alone(self) -> bool:
        """Whether the whole training is the fit of a linear probe."""
        return bool(self.probe) and self.epochs == 1

    @property
    def benchmark_seed(self) -> int:
        return self.seed if self.data_seed is None else self.data_seed

    @classmethod
    def from_flat(cls, flat: Options) -> Self:
        """The inverse of `flat`: whatever is not a common option is the method's own."""
        common = {name: value for name, value in flat.items() if name in COMMON_OPTIONS}
        own = {name: value for name, value in flat.items() if name not in COMMON_OPTIONS}
        return cls(**common, method_options=own)

    def flat(self) -> dict[str, Any]:
        """The options that apply, the method's own among them, as a user would give them."""
        values = asdict(self)
        values |= values.pop("method_options")
        return {name: value for name, value in values.items() if value is not None}


COMMON_OPTIONS: dict[str, Any] = {
    name: annotation
    for name, annotation in get_type_hints(TrainOptions, include_extras=True).items()
    if name != "method_options"
}
