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
PROBE = "probe"  # A value of the method option `adversary`. It is unrelated to --probe.

_HUGE = 1e30  # Optimizers fail on factors near the end of float32's range.

# The options that may change when a run is resumed. They only adapt it to a machine or affect its
# report.
CHANGEABLE_ON_RESUME = frozenset(
    {"device", "accumulate", "precision", "compile", "report_by", "tensorboard"}
)


@dataclass(frozen=True, kw_only=True)
class TrainOptions(NoiseOptions, DataOptions):
    """The final value of every option of a training run. None means that it does not apply.

    The field defaults are those of the SharpDRO paper. The defaults in a task's recipe take
    precedence over them: see `planning/recipes.py`.
    """

    task: Annotated[
        str,
        Field(
            description="What the model learns: to label images (classify), or to output "
            "cleaner images (restore). Default: restore if the data holds image pairs, as "
            "in input/ and target/ or low/ and high/ folders; otherwise classify."
        ),
    ] = "classify"
    method: Annotated[
        str,
        Field(
            description="The training method: a built-in one, or your own as "
            "package.module:Class. auto chooses the method and its settings from the "
            "data. Default: auto."
        ),
    ]
    model: Annotated[
        str,
        Field(
            description="The network architecture. Trained from scratch: fast, small, or "
            "a wide ResNet such as wrn-28-2. Pretrained: dinov2, dinov2-base or "
            "timm:NAME. To restore images: unet. Your own: package.module:factory."
        ),
    ] = "small"
    width: Annotated[
        int | None,
        Field(
            ge=8,
            le=512,
            description="For --model fast: the number of channels in its first stage. "
            "Doubling the width makes training take about three times as long.",
        ),
    ] = None
    network_size: Annotated[
        int | None,
        Field(
            ge=8,
            description="The longer side, in pixels, to which the model shrinks larger "
            "images internally, after any corruption. dinov2 and dinov2-base also enlarge "
            "smaller images to it, and round it to a multiple of 14.",
        ),
    ] = None
    exposure: Annotated[
        Exposure,
        Field(
            description="The brightness correction that the model applies to its input. "
            "gain brightens a dark image, local evens out the contrast within an image, "
            "and log does that and also recovers deep shadows."
        ),
    ] = "none"
    weights: Annotated[
        PathText | None,
        Field(
            description="The initial weights: the folder of an earlier run, a weights "
            "file, or none for random weights. Default: the published weights, if the "
            "model is pretrained."
        ),
    ] = None
    freeze: Annotated[
        bool | None, Field(description="Freeze a pretrained model, and train only its last layer.")
    ] = None
    probe: Annotated[
        bool | None,
        Field(
            description="For dinov2 and dinov2-base: use the first epoch to fit a linear "
            "probe, which is a cross-validated logistic regression as the last layer. "
            "Later epochs replace it only if they score better on the validation images."
        ),
    ] = None
    attention: Annotated[
        bool | None,
        Field(
            description="For dinov2 and dinov2-base: learn which parts of an image to attend to, "
            "instead of averaging over all of them. This helps with small subjects in large "
            "frames, most of all together with a larger --image-size and --network-size."
        ),
    ] = None
    budget: Annotated[
        float | None,
        Field(
            gt=0,
            le=_HUGE,
            description="Roughly how many seconds the run should take on two processor "
            "cores. --method auto uses it to choose the network. It is not a time limit, "
            "and never stops a run early. Default: 300.",
        ),
    ] = None
    unlabelled: Annotated[
        PathTexts | None,
        Field(
            description="Unlabelled images or videos from the place where the model will "
            "be used. The simulated night is fitted to them, and the model also learns "
            "from them."
        ),
    ] = None
    teacher: Annotated[
        PathText | None,
        Field(
            description="The folder of an earlier run to distil: a small network is "
            "trained to imitate that run's model."
        ),
    ] = None
    calibrate: Annotated[
        bool | None,
        Field(
            description="Calibrate the model's confidence after training, so that "
            "scotopic predict can mark which labels to trust."
        ),
    ] = None
    robust_light: Annotated[
        bool | None,
        Field(
            description="When measuring how dark an image is, ignore a camera's "
            "information bar and timestamp. Also count infrared --unlabelled frames as "
            "night frames."
        ),
    ] = None
    mix: Annotated[
        Literal["none", "poisson"],
        Field(
            description="With poisson, each training image is corrupted at one fixed "
            "severity for the whole run, and high severities are rare. This is the "
            "SharpDRO paper's benchmark."
        ),
    ] = "none"
    degrade: Annotated[
        bool,
        Field(
            description="Corrupt the training images anew at every step, at random "
            "severities, as data augmentation."
        ),
    ] = False
    tilt: Annotated[
        float,
        Field(
            ge=0,
            le=1,
            description="With --degrade: the fraction of images that are given severity 5 "
            "outright. The others get a uniformly random severity from 0 to 5.",
        ),
    ] = 0.0
    spare: Annotated[
        float,
        Field(
            ge=0,
            lt=1,
            description="With --degrade: the fraction of training images that are left "
            "uncorrupted in each epoch.",
        ),
    ] = 0.0
    keep_together: Annotated[
        bool,
        Field(
            description="Keep related images, such as the frames of a burst, in the same "
            "split, so that the test score is not inflated. They are detected from "
            "manifest columns, folders, file names, capture times and pixels. With this "
            "option, adding images rarely moves existing ones to another split, and "
            "duplicates of training images are never scored."
        ),
    ] = False
    per_class: Annotated[
        int | None,
        Field(ge=1, description="Train on at most this many images of each class. Default: all."),
    ] = None
    flip: Annotated[
        bool,
        Field(description="Flip training images horizontally at random, as data augmentation."),
    ] = True
    shift: Annotated[
        float,
        Field(
            ge=0,
            le=0.5,
            description="Translate training images at random by up to this fraction of "
            "their width and height.",
        ),
    ] = 0.0
    patch_size: Annotated[
        int | None,
        Field(
            ge=8,
            le=4096,
            description="For --task restore: the side length of a training patch, in pixels.",
        ),
    ] = None
    epoch_patches: Annotated[
        int | None,
        Field(
            ge=0,
            description="For --task restore: the number of training patches in an epoch, "
            "or 0 for as many as it takes to cover every image.",
        ),
    ] = None
    noisy: Annotated[
        bool | None,
        Field(
            description="For --task restore without target images: treat the images as "
            "noisy, and learn to denoise them. This is the default. With --no-noisy they "
            "are treated as clean targets, and the inputs are made by corrupting them."
        ),
    ] = None
    repeats: Annotated[
        bool | None,
        Field(
            description="For restoring noisy images: the frames of each stack, or the "
            "files in each folder, are repeated exposures of one static scene. They are "
            "then used as each other's targets."
        ),
    ] = None
    movie_filter: Annotated[
        bool | None,
        Field(
            description="For restoring noisy images: denoise time series with the movie "
            "filter, which preserves brief events and does not memorise the training "
            "scenes. This is the default unless --repeats is given. With "
            "--no-movie-filter, the trained network denoises them instead."
        ),
    ] = None
    neighbours: Annotated[
        int | None,
        Field(
            ge=0,
            le=4,
            description="For restoring stacks: how many neighbouring planes on each side "
            "the model sees when it restores a plane.",
        ),
    ] = None
    brightness: Annotated[
        Brightness | None,
        Field(
            description="For --task restore: how the brightness (gain and offset) of the "
            "output is set. follow tracks the input's, estimate predicts it for each "
            "image, and fixed leaves it to what the network learns."
        ),
    ] = None
    noisy_targets: Annotated[
        bool | None,
        Field(
            description="For --task restore: the targets are not clean, but second "
            "exposures that are as noisy as the inputs."
        ),
    ] = None
    loss: Annotated[
        Literal["cross-entropy", "mse", "rmse", "l1"], Field(description="The loss function.")
    ] = CROSS_ENTROPY
    label_smoothing: Annotated[
        float | None,
        Field(
            ge=0,
            lt=1,
            description="Label smoothing: the fraction of each label's probability that "
            "is spread evenly over all classes.",
        ),
    ] = None
    epochs: Annotated[int, Field(ge=1, description="The number of epochs.")] = 200
    batch_size: Annotated[int, Field(ge=1, description="The number of images in a batch.")] = 100
    accumulate: Annotated[
        int,
        Field(
            ge=1,
            description="Gradient accumulation: process each batch in this many parts, to "
            "save memory.",
        ),
    ] = 1
    optimizer: Annotated[Literal["sgd", "adamw", "muon"], Field(description="The optimizer.")] = (
        "sgd"
    )
    lr: Annotated[float, Field(gt=0, le=_HUGE, description="The peak learning rate.")] = 0.03
    momentum: Annotated[
        float | None, Field(ge=0, lt=1, description="The momentum, for --optimizer sgd.")
    ] = 0.9
    weight_decay: Annotated[float, Field(ge=0, le=_HUGE, description="The weight decay.")] = 5e-4
    schedule: Annotated[
        Schedule,
        Field(
            description="The learning-rate schedule. paper is the SharpDRO paper's, which "
            "lowers the rate in three steps. cosine and linear warm up and then decay. "
            "convex and nonconvex are the schedules of clipped SGD, and need --clip."
        ),
    ] = "paper"
    clip: Annotated[
        float | None, Field(gt=0, le=_HUGE, description="Clip the gradient to this norm.")
    ] = None
    tail_index: Annotated[
        float | None,
        Field(
            gt=1,
            le=2,
            description="For the convex and nonconvex schedules: the tail index α of the "
            "gradient noise, above 1 and at most 2. Lower values mean heavier tails.",
        ),
    ] = None
    average: Annotated[
        bool | None,
        Field(
            description="Save a running average of the weights instead of the latest "
            "ones. Step k has weight k in it, so later steps count more."
        ),
    ] = None
    select: Annotated[
        Selection,
        Field(
            description="How to choose the epoch whose weights are saved: by the validation "
            "score of the worst group (worst), the mean over groups (mean) or the mean over "
            "classes (macro), or simply the last epoch (last)."
        ),
    ] = "worst"
    min_group_size: Annotated[
        int,
        Field(
            ge=1,
            description="When choosing the best epoch, ignore groups with fewer "
            "validation images than this.",
        ),
    ] = 20
    report_by: Annotated[
        Names | None,
        Field(
            description="Break down the scores in the report by these manifest columns, "
            "or by brightness, noise or monochrome, which are measured from the images. "
            "Give none for no breakdown. This never affects training."
        ),
    ] = None
    seed: Annotated[
        int,
        Field(
            ge=0,
            lt=2**63,
            description="The random seed for the splits, the simulated noise and training.",
        ),
    ] = 0
    data_seed: Annotated[
        int | None,
        Field(
            ge=0,
            lt=2**63,
            description="A separate random seed for the splits, --mix and the noise in "
            "the test images. Default: the value of --seed.",
        ),
    ] = None
    device: Annotated[
        str,
        Field(
            description="The device to run on: cpu, cuda, cuda:N or mps. auto uses cuda "
            "if it is available."
        ),
    ] = "auto"
    precision: Annotated[
        Precision,
        Field(
            description="The floating-point type for training. The weights stay in float32, "
            "and testing gives the labels that float32 would."
        ),
    ] = FLOAT32
    compile: Annotated[
        bool,
        Field(description="Compile the model with torch.compile, which can speed up long runs."),
    ] = False
    tensorboard: Annotated[
        bool | None,
        Field(description="Also log each epoch's metrics for TensorBoard, in RUN/tensorboard."),
    ] = None
    method_options: Options = field(default_factory=dict)

    @property
    def groups(self) -> tuple[str, ...]:
        """Return the names of the columns that define the groups, or an empty tuple."""
        return () if self.group is None or self.group == (NONE,) else self.group

    @property
    def probing(self) -> bool:
        """Return whether the method's `adversary` option is "probe" (unrelated to `--probe`)."""
        return self.method_options.get("adversary") == PROBE

    @property
    def is_probe_alone(self) -> bool:
        """Return whether training consists only of fitting a linear probe."""
        return bool(self.probe) and self.epochs == 1

    @property
    def benchmark_seed(self) -> int:
        """Return the seed of the splits and the held-out noise: `data_seed`, or else `seed`."""
        return self.seed if self.data_seed is None else self.data_seed

    @classmethod
    def from_flat(cls, flat: Options) -> Self:
        """Build the options from a flat mapping, such as the one that `flat` returns.

        Names that are not fields of this class go into `method_options`.
        """
        common = {name: value for name, value in flat.items() if name in COMMON_OPTIONS}
        method_options = {name: value for name, value in flat.items() if name not in COMMON_OPTIONS}
        return cls(**common, method_options=method_options)

    def flat(self) -> dict[str, Any]:
        """Return the options that are not None as one dictionary, including the method's."""
        values = asdict(self)
        values |= values.pop("method_options")
        return {name: value for name, value in values.items() if value is not None}


COMMON_OPTIONS = {
    name: annotation
    for name, annotation in get_type_hints(TrainOptions, include_extras=True).items()
    if name != "method_options"
}
