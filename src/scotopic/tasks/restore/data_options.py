"""Choose the options that depend on whether the data is pairs, noisy images or clean images."""

from dataclasses import replace

from scotopic.data.context import LoadContext
from scotopic.errors import InputError
from scotopic.options.checks import Options, flag
from scotopic.options.data import NONE
from scotopic.options.models import is_import_path
from scotopic.options.noise import NOISE_OPTIONS, corruption_names
from scotopic.runs.weights import read_earlier_model
from scotopic.tasks.restore.brightness import Relation
from scotopic.tasks.restore.data.neighbours import best_axis
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.model import RestorerConfig
from scotopic.tasks.restore.noisy.profiles import NoiseProfiles

_AXIS_NAMES = {"Z": "depth", "T": "time", "Q": "the stack"}
_DEFAULT_NEIGHBOURS = 2
_BRIGHTNESS_NOTES = {
    "estimate": (
        "Each target has its own exposure, so each output's brightness is estimated from its "
        "input (--brightness estimate)."
    ),
    "fixed": (
        "The targets' brightness is not a linear function of the inputs', so the network learns "
        "the mapping between them (--brightness fixed)."
    ),
}


def source_options(train: Pairs, given: Options, context: LoadContext) -> Options:
    """Return the default options for training on pairs, on noisy images or on clean ones.

    Raise an `InputError` if the options that the user has `given` contradict the kind of data.
    """
    if given.get("repeats") and (train.paired or not _is_noisy(given)):
        raise InputError(
            "--repeats is for noisy images without targets. Remove it. If your data has pairs "
            "whose targets are noisy too, give --noisy-targets instead."
        )
    if given.get("movie_filter") and (train.paired or not _is_noisy(given) or given.get("repeats")):
        raise InputError(
            "--movie-filter is for noisy images without targets, and cannot be combined with "
            "--repeats. Remove --movie-filter."
        )
    if train.paired:
        if given.get("noisy"):
            raise InputError(
                "--noisy is for images without targets, and this data has targets. Remove "
                "--noisy, or give only the folder of the inputs."
            )
        if given.get("noisy_targets"):
            context.choices.append(
                "The scores compare the outputs with noisy targets, so even a perfect output "
                "scores low."
            )
        return {
            "noisy": False,
            "corruption": NONE,
            "degrade": given.get("corruption", NONE) != NONE,
        }
    if given.get("noisy_targets"):
        raise InputError(
            "--noisy-targets needs pairs, and this data has no targets. Put one frame of each "
            "pair in input/ and the other in target/."
        )
    if _is_noisy(given):
        return {"noisy": True, "corruption": NONE, "degrade": False}
    if given.get("corruption") == NONE or given.get("degrade") is False:
        raise InputError(
            "Clean images have no targets, so only a corruption gives the model something to undo. "
            "Remove --corruption none and --no-degrade, or add input/ and target/ folders."
        )
    context.choices.append(
        "The images are taken as clean. They serve as the targets, and corrupted copies of them "
        "as the inputs."
    )
    return {"noisy": False, "corruption": "shot_noise", "degrade": True}


def _is_noisy(given: Options) -> bool:
    """Return whether images without targets are to be treated as noisy rather than clean.

    They are noisy unless the user gives `--no-noisy` or an option that simulates a corruption. An
    `InputError` is raised if such an option is combined with `--noisy`.
    """
    corruption_options = [
        name for name in (*NOISE_OPTIONS, "degrade") if given.get(name, NONE) not in (NONE, 0)
    ]
    if given.get("noisy") and corruption_options:
        raise InputError(
            f"{flag(corruption_options[0])} is for clean images, but --noisy says that the images "
            "are noisy. Remove one of the two options."
        )
    return not corruption_options and given.get("noisy") is not False


def describe_noise(train: Pairs, given: Options, context: LoadContext) -> None:
    """Add a note to `context` that the images are taken as noisy, and describe their noise.

    If they include time series that the movie filter will denoise, a second note says so.
    """
    context.choices.append(
        "The images have no targets, so they are taken as noisy, and the model learns from them "
        f"alone. {NoiseProfiles(train).description()} If they are clean, give --no-noisy."
    )
    has_time = any(dict(layout.leading).get("T", 0) > 1 for layout in train.inputs.stacks)
    if has_time and not given.get("repeats") and given.get("movie_filter") is not False:
        context.choices.append(
            "Time series will be denoised by the movie filter, which needs no training: "
            "`scotopic denoise` applies it in seconds. The network that is trained here will be "
            "used only for other images, unless you give --no-movie-filter."
        )


def start_options(given: Options) -> Options:
    """Return the `brightness` and `neighbours` options of the run that `--weights` names.

    They keep the new network compatible with those weights. The result is empty without
    `--weights`, and if both options are given, as they are in a resumed run.
    """
    if given.get("weights") in (None, NONE) or {"brightness", "neighbours"} <= given.keys():
        return {}
    start = read_earlier_model(given["weights"], RestorerConfig).config
    return {"brightness": start.brightness, "neighbours": start.depth // 2}


def with_neighbours(
    splits: dict[str, Pairs], given: Options, context: LoadContext
) -> dict[str, Pairs]:
    """Decide how many neighbouring planes the model uses, and along which axis.

    Return the splits with that `axis` and window `depth` set. Unless `--neighbours` is given,
    neighbours are used only if they resemble each other and the other options allow them.
    """
    axis, useful = best_axis(splits["train"])
    simulated = given["corruption"] != NONE
    count = given.get("neighbours")
    if count is None:
        use_neighbours = (
            useful
            and not simulated
            and not _uses_custom_model(given)
            and given.get("brightness") != "estimate"
        )
        count = _DEFAULT_NEIGHBOURS if use_neighbours else 0
    if count and simulated:
        raise InputError(
            "Neighbouring planes can be used only with real noise, and these options simulate "
            "it. Train on noisy images or on pairs. Or give --neighbours 0, and do not give the "
            "--weights of a model that uses neighbours."
        )
    if count and not axis and given.get("weights") in (None, NONE):
        raise InputError(
            "--neighbours needs stacks over depth or time, and these images are single planes. "
            "Remove it. If what was read as channels are really planes, give --axes ZYX."
        )
    if count and axis:
        context.choices.append(
            f"Each plane is restored with {2 * count} neighbours along {_AXIS_NAMES[axis]}."
        )
    return {
        name: replace(split, axis=axis or "Z", depth=2 * count + 1)
        for name, split in splits.items()
    }


def brightness_for(train: Pairs, given: Options, context: LoadContext) -> str:
    """Choose how the model sets its outputs' brightness: "follow", "estimate" or "fixed".

    The user's `--brightness` is returned if it suits the data, and raises an `InputError`
    otherwise. Without it, the choice depends on the corruption and on how the targets' brightness
    relates to the inputs'.
    """
    requested = given.get("brightness")
    if given["noisy"] and requested not in (None, "follow"):
        raise InputError(
            f"Noisy images without targets need --brightness follow, not {requested}. Remove that "
            "option, or remove --weights if it names a run that was trained with it."
        )
    if requested == "estimate" and (given["corruption"] != NONE or train.depth > 1):
        raise InputError(
            "--brightness estimate is for pairs of single planes, without a corruption. Remove "
            "that option, or remove --weights if it names a run that was trained with it."
        )
    if requested or given["noisy"]:
        return requested or "follow"
    corruptions = [] if given["corruption"] == NONE else corruption_names(given["corruption"])
    if _uses_custom_model(given) or not all(name.endswith("_noise") for name in corruptions):
        return "fixed"
    if not train.paired or given.get("noisy_targets"):
        return "follow"
    brightness = Relation.of(train).brightness
    brightness = "fixed" if brightness == "estimate" and corruptions else brightness
    context.choices += [_BRIGHTNESS_NOTES[brightness]] if brightness in _BRIGHTNESS_NOTES else []
    return brightness


def _uses_custom_model(given: Options) -> bool:
    """Return whether `--model` names the user's own code.

    By default, such a network gets plain images, without neighbours or scaling by their noise.
    """
    return is_import_path(given.get("model", ""))
