"""Decide from the training images what a restorer learns from, and what network suits them."""

from dataclasses import replace

from scotopic.data.context import LoadContext
from scotopic.errors import InputError
from scotopic.options.checks import Options, flag
from scotopic.options.data import NONE
from scotopic.options.models import names_code
from scotopic.options.noise import NOISE_OPTIONS, named
from scotopic.runs.weights import read_start
from scotopic.tasks.restore.brightness import Relation
from scotopic.tasks.restore.data.neighbours import best_axis
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.model import RestorerConfig
from scotopic.tasks.restore.noisy.profiles import NoiseProfiles

_AXES = {"Z": "depth", "T": "time", "Q": "the stack"}
_NEIGHBOURS = 2
_BRIGHTNESS = {
    "estimate": "Each target has its own exposure, so each output's brightness is estimated.",
    "fixed": "No gain and offset lead from the inputs to the targets, so the network learns them.",
}


def source_options(train: Pairs, given: Options, context: LoadContext) -> Options:
    """Return the default options for training on pairs, on noisy images or on clean ones."""
    if given.get("repeats") and (train.paired or not _is_noisy(given)):
        raise InputError(
            "--repeats is for noisy images without targets. Drop it; or for pairs of noisy "
            "frames, give --noisy-targets."
        )
    if given.get("movie_filter") and (train.paired or not _is_noisy(given) or given.get("repeats")):
        raise InputError("--movie-filter is for noisy images without targets or repeats. Drop it.")
    if train.paired:
        if given.get("noisy"):
            raise InputError(
                "--noisy is for images without targets. Drop it, or give only the inputs' folder."
            )
        if given.get("noisy_targets"):
            context.choices.append("The targets are noisy, so even a perfect output scores low.")
        return {
            "noisy": False,
            "corruption": NONE,
            "degrade": given.get("corruption", NONE) != NONE,
        }
    if given.get("noisy_targets"):
        raise InputError("--noisy-targets needs pairs. Put the frames in input/ and target/.")
    if _is_noisy(given):
        return {"noisy": True, "corruption": NONE, "degrade": False}
    if given.get("corruption") == NONE or given.get("degrade") is False:
        raise InputError(
            "Clean images have no targets, so only a corruption gives the model something to undo. "
            "Drop --corruption none and --no-degrade, or add input/ and target/ folders."
        )
    context.choices.append("The images are taken as clean, and corrupted.")
    return {"noisy": False, "corruption": "shot_noise", "degrade": True}


def _is_noisy(given: Options) -> bool:
    """Tell whether images without targets are noisy. Naming a corruption says that they are not."""
    asked = [name for name in (*NOISE_OPTIONS, "degrade") if given.get(name, NONE) not in (NONE, 0)]
    if given.get("noisy") and asked:
        raise InputError(f"{flag(asked[0])} is for clean images, and --noisy is given. Drop one.")
    return not asked and given.get("noisy") is not False


def describe_noise(train: Pairs, given: Options, context: LoadContext) -> None:
    """Tell the user that the images are taken as noisy, and what their noise is like."""
    context.choices.append(
        "The images have no targets, so they are taken as noisy, and the model learns from them "
        f"alone. {NoiseProfiles(train).description()} If they are clean, give --no-noisy."
    )
    has_time = any(dict(layout.leading).get("T", 0) > 1 for layout in train.inputs.stacks)
    if has_time and not given.get("repeats") and given.get("movie_filter") is not False:
        context.choices.append(
            "Time series will get the movie filter, which needs no training: `scotopic denoise` "
            "applies it in seconds. The network that trains here serves other images."
        )


def start_options(given: Options) -> Options:
    """Return the options that keep the network of the run that `--weights` names.

    A resumed run has them already.
    """
    if given.get("weights") in (None, NONE) or {"brightness", "neighbours"} <= given.keys():
        return {}
    start = read_start(given["weights"], RestorerConfig).config
    return {"brightness": start.brightness, "neighbours": start.depth // 2}


def with_neighbours(
    found: dict[str, Pairs], given: Options, context: LoadContext
) -> dict[str, Pairs]:
    """The splits, with the axis and the depth of their windows."""
    axis, useful = best_axis(found["train"])
    simulated = given["corruption"] != NONE
    count = given.get("neighbours")
    if count is None:
        able = (
            useful
            and not simulated
            and not _own_code(given)
            and given.get("brightness") != "estimate"
        )
        count = able * _NEIGHBOURS
    if count and simulated:
        raise InputError(
            "Neighbouring planes need real noise, and these options simulate it. Give noisy "
            "images or pairs; or --neighbours 0, without --weights of a model that uses them."
        )
    if count and not axis and given.get("weights") in (None, NONE):
        raise InputError(
            "--neighbours needs stacks over depth or time, and these images are single planes. "
            "Drop it; or if their channels are planes, say so with --axes ZYX."
        )
    if count and axis:
        context.choices.append(
            f"Each plane is restored with {2 * count} neighbours along {_AXES[axis]}."
        )
    return {
        name: replace(one, axis=axis or "Z", depth=2 * count + 1) for name, one in found.items()
    }


def brightness_for(train: Pairs, given: Options, context: LoadContext) -> str:
    wanted = given.get("brightness")
    if given["noisy"] and wanted not in (None, "follow"):
        raise InputError(
            f"Noisy images alone need --brightness follow, not {wanted}. Drop that option, or "
            "--weights of a run that had it."
        )
    if wanted == "estimate" and (given["corruption"] != NONE or train.depth > 1):
        raise InputError(
            "--brightness estimate is for pairs of single planes, without a corruption. Drop it, "
            "or --weights of a run that had it."
        )
    if wanted or given["noisy"]:
        return wanted or "follow"
    corruptions = [] if given["corruption"] == NONE else named(given["corruption"])
    if _own_code(given) or not all(name.endswith("_noise") for name in corruptions):
        return "fixed"
    if not train.paired or given.get("noisy_targets"):
        return "follow"
    found = Relation.of(train).brightness
    found = "fixed" if found == "estimate" and corruptions else found
    context.choices += [_BRIGHTNESS[found]] if found in _BRIGHTNESS else []
    return found


def _own_code(given: Options) -> bool:
    """The user's own network gets its images as they are."""
    return names_code(given.get("model", ""))
