"""The options of `train`: one definition for the command line, the config file and Python."""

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
            description="Whether the model gives labels or cleaner images. Default: restore for "
            "pairs, as in input/ and target/ or low/ and high/, and otherwise classify."
        ),
    ] = "classify"
    method: Annotated[
        str, Field(description="The training method, or package.module:Class. Default: auto.")
    ]
    model: Annotated[
        str,
        Field(
            description="The network: fast, small or a wide ResNet such as wrn-28-2; the "
            "pretrained dinov2, dinov2-base or timm:NAME; unet; or package.module:factory."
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
            description="The weights to start from: one of your runs, a file, or none. Default: "
            "the published ones of a pretrained model."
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
        Field(description="One of your runs, to be distilled into a small network."),
    ] = None
    calibrate: Annotated[
        bool | None,
        Field(description="Calibrate the confidence, so that predict can mark trusted labels."),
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
        Field(
            description="With poisson, each training image keeps one severity for the whole run, "
            "and high severities are rare, as in the SharpDRO paper."
        ),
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
        int | None, Field(ge=8, le=4096, description="To restore: the side of a training patch.")
    ] = None
    epoch_patches: Annotated[
        int | None,
        Field(ge=0, description="To restore: the patches in an epoch, or 0 to cover each image."),
    ] = None
    noisy: Annotated[
        bool | None,
        Field(
            description="To restore, without targets: the images are noisy, which is the default. "
            "With --no-noisy they are clean, and get a corruption."
        ),
    ] = None
    repeats: Annotated[
        bool | None,
        Field(
            description="To restore noisy images: the frames of each stack, or the files of each "
            "folder, show one unchanging scene, and serve as each other's targets."
        ),
    ] = None
    movie_filter: Annotated[
        bool | None,
        Field(
            description="To restore noisy images: denoise time series with the movie filter, which "
            "keeps transients and memorises no scene. It is the default, unless --repeats is "
            "given. With --no-movie-filter they get the trained network."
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
        Literal["cross-entropy", "mse", "rmse", "l1"], Field(description="The loss function.")
    ] = CROSS_ENTROPY
    label_smoothing: Annotated[
        float | None,
        Field(ge=0, lt=1, description="The share of each label that is spread over all classes."),
    ] = None
    epochs: Annotated[int, Field(ge=1, description="The number of epochs.")] = 200
    batch_size: Annotated[int, Field(ge=1, description="The number of images in a batch.")] = 100
    accumulate: Annotated[
        int, Field(ge=1, description="Run each batch in this many parts, to save memory.")
    ] = 1
    optimizer: Annotated[Literal["sgd", "adamw", "muon"], Field(description="The optimizer.")] = (
        "sgd"
    )
    lr: Annotated[float, Field(gt=0, le=_HUGE, description="The peak learning rate.")] = 0.03
    momentum: Annotated[float | None, Field(ge=0, lt=1, description="The momentum of sgd.")] = 0.9
    weight_decay: Annotated[float, Field(ge=0, le=_HUGE, description="The weight decay.")] = 5e-4
    schedule: Annotated[
        Schedule,
        Field(
            description="The learning-rate schedule. paper has SharpDRO's three steps. cosine and "
            "linear begin with a warm-up. convex and nonconvex are for clipped SGD."
        ),
    ] = "paper"
    clip: Annotated[
        float | None, Field(gt=0, le=_HUGE, description="Clip the gradient to this norm.")
    ] = None
    tail_index: Annotated[
        float | None,
        Field(gt=1, le=2, description="The tail index α of the convex and nonconvex schedules."),
    ] = None
    average: Annotated[
        bool | None,
        Field(description="Keep the average of the weights, in which step k counts k times."),
    ] = None
    select: Annotated[Selection, Field(description="Which validation score picks the epoch.")] = (
        "worst"
    )
    min_group_size: Annotated[
        int, Field(ge=1, description="Ignore smaller validation groups in picking the epoch.")
    ] = 20
    report_by: Annotated[
        Names | None,
        Field(
            description="Slice the report by these columns, or by brightness, noise or monochrome, "
            "which are measured; or none. It never changes the training."
        ),
    ] = None
    seed: Annotated[
        int, Field(ge=0, lt=2**63, description="The random seed of splits, noise and training.")
    ] = 0
    data_seed: Annotated[
        int | None,
        Field(
            ge=0,
            lt=2**63,
            description="The seed of the splits, --mix and the test noise. Default: --seed.",
        ),
    ] = None
    device: Annotated[
        str, Field(description="cpu, cuda, cuda:N, mps, or auto for cuda if there is one.")
    ] = "auto"
    precision: Annotated[
        Precision,
        Field(
            description="The floating-point type for training. The weights stay in float32, "
            "and testing gives the labels that float32 would."
        ),
    ] = FLOAT32
    compile: Annotated[bool, Field(description="Use torch.compile.")] = False
    tensorboard: Annotated[
        bool | None, Field(description="Also write each epoch's curves to RUN/tensorboard.")
    ] = None
    method_options: Options = field(default_factory=dict)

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
        """Invert `flat`. Whatever is not a common option is the method's own."""
        common = {name: value for name, value in flat.items() if name in COMMON_OPTIONS}
        own = {name: value for name, value in flat.items() if name not in COMMON_OPTIONS}
        return cls(**common, method_options=own)

    def flat(self) -> dict[str, Any]:
        """Return the options that apply, with the method's own, as a user would give them."""
        values = asdict(self)
        values |= values.pop("method_options")
        return {name: value for name, value in values.items() if value is not None}


COMMON_OPTIONS = {
    name: annotation
    for name, annotation in get_type_hints(TrainOptions, include_extras=True).items()
    if name != "method_options"
}
