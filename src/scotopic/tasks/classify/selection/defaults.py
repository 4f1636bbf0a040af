"""Choose the defaults that depend on the images' content, by short training trials."""

from collections.abc import Callable
from dataclasses import replace

from scotopic.corruptions.suite import expand_corruption_names
from scotopic.data.splits.missing import Splits
from scotopic.methods.registry import AUTO
from scotopic.options.checks import Options, flag
from scotopic.options.data import NONE
from scotopic.options.models import DINOV2, default_built_in_model, takes_weights
from scotopic.options.noise import NIGHT, SHOT_NOISE
from scotopic.options.noise_conflicts import DEGRADE_OPTIONS
from scotopic.options.train import TrainOptions
from scotopic.pipeline.recipe import GRADIENT_TRAINING_OPTIONS, is_head_only
from scotopic.pipeline.workload import trains_on_cached_features
from scotopic.planning.recipes import TrainingData, resolve
from scotopic.planning.user_options import NEED_WEIGHTS
from scotopic.tasks.classify.outline import RECIPE
from scotopic.tasks.classify.selection.budget import DEFAULT_SECONDS, OPERATIONS_PER_SECOND, Budget
from scotopic.tasks.classify.selection.choice import Choice
from scotopic.tasks.classify.selection.labels import (
    apart_by_brightness,
    light_is_label,
    mirror_is_safe,
    noise_hides_label,
)
from scotopic.tasks.classify.selection.networks import NetworkSelection
from scotopic.tasks.classify.selection.trials import PLAIN, SmallTrials
from scotopic.training.probe.features import FeatureCache

Say = Callable[[str], None]

_FEWEST_FOR_TRIALS = 20  # With fewer validation images than this, no trials are run.
_NETWORK_SPECIFIC_OPTIONS = (*NEED_WEIGHTS, "lr", "probe")


def select_options(
    splits: Splits, run: TrainOptions, given: Options, cache: FeatureCache, say: Say
) -> Options:
    """Choose the network, exposure, corruption and mirroring, and return them as options.

    Options that the user has `given` are left out of the result. `run` holds the options that would
    apply without this choice, and `say` receives the reason for each choice.
    """
    train, val = splits.train, splits.val
    auto, night = (
        given.get("method", AUTO) == AUTO,
        NIGHT in expand_corruption_names(run.corruption),
    )
    trials = SmallTrials(train, val, run) if len(val) >= _FEWEST_FOR_TRIALS else None
    if not auto and not night:
        return _mirroring(trials, {"model": run.model, **given}, say)
    free_to_degrade = auto and not {"degrade", *DEGRADE_OPTIONS} & given.keys()
    light_options = {
        "exposure": "log",
        "degrade": night and given.get("degrade", auto or run.degrade),
    }
    chosen: Choice = {}
    must_test_light = "exposure" not in given
    # Without exposure correction, only the default `night` corruption could remove the brightness
    # differences.
    if given.get("exposure") == "none":
        light_options["exposure"] = "none"
        must_test_light = bool(light_options["degrade"]) and "corruption" not in given
    if must_test_light and _light_must_stay(trials, splits, light_options, given):
        chosen = _options_preserving_light(trials, given, say, free_to_degrade=free_to_degrade)
        light_options = PLAIN
    open_model = auto and not {"model", "teacher"} & given.keys()
    if open_model and (fixed := [name for name in _NETWORK_SPECIFIC_OPTIONS if name in given]):
        say(
            f"The model is {run.model}, by image size. No others were tried, because "
            f"{flag(fixed[0])} suits one network only."
        )
    elif open_model:
        operations = (run.budget or DEFAULT_SECONDS) * OPERATIONS_PER_SECOND
        sizes = len(train), len(val), len(splits.test)
        frozen = _on_a_frozen_backbone(given, len(train))
        passes = 1 if trains_on_cached_features(frozen) else frozen.epochs
        budget = Budget(operations, train.shape[1:], *sizes, given.get("network_size"), passes)
        candidates = train, replace(run, **chosen), default_built_in_model(given), light_options
        chosen |= NetworkSelection(
            *candidates, budget, cache, say, given.get("precision"), bool(frozen.probe)
        ).choose()
    values: Options = {"model": run.model, **chosen, **given}
    pretrained = takes_weights(values["model"]) and values.get("weights") != NONE
    chosen.setdefault("exposure", "gain" if pretrained else "log")
    if "corruption" in chosen and free_to_degrade and is_head_only(values):
        chosen["degrade"] = False
    chosen |= _mirroring(trials, values, say)
    return {name: value for name, value in chosen.items() if name not in given}


def _on_a_frozen_backbone(given: Options, images: int) -> TrainOptions:
    """Return the training options that a frozen DINOv2 would get on `images` training images.

    Of the user's `given` options, only the loss and those about gradient steps are applied.
    """
    steps = {name: given[name] for name in (*GRADIENT_TRAINING_OPTIONS, "loss") if name in given}
    fixed = {"model": DINOV2, "corruption": NIGHT, "device": "cpu"}
    return resolve(RECIPE, steps | fixed, TrainingData(images))


def _light_must_stay(
    trials: SmallTrials | None, splits: Splits, light_options: Options, given: Options
) -> bool:
    """Return whether exposure correction or simulated night would erase the class differences.

    `light_options` are the options `exposure` and `degrade` that training would otherwise use. This
    is tested by short `trials`. Without them, the answer is whether mean brightness alone tells any
    two classes apart.
    """
    differ_in_brightness = bool(apart_by_brightness(splits.train).any())
    # A frozen backbone only gets a gain, which changes nothing but the mean brightness.
    only_gain = "model" in given and is_head_only(given) and not given.get("degrade")
    if trials is None or (only_gain and not differ_in_brightness):
        return differ_in_brightness
    return light_is_label(trials, splits.train, light_options)


def _mirroring(trials: SmallTrials | None, values: Options, say: Say) -> Choice:
    """Choose whether to flip training images horizontally, and return it as the option `flip`.

    It is on only if a trial shows that mirroring keeps the classes. The result is empty if the
    options `values` set it already, or train only the last layer.
    """
    if "flip" in values or is_head_only(values):
        return {}
    if not (safe := trials is not None and mirror_is_safe(trials)):
        say(
            "Images are not mirrored in training, as no trial shows that mirroring keeps their "
            "class. If it does, give --flip."
        )
    return {"flip": safe}


def _options_preserving_light(
    trials: SmallTrials | None, given: Options, say: Say, *, free_to_degrade: bool
) -> Choice:
    """Return options that preserve the images' brightness, for classes that differ in it.

    Exposure correction is turned off, and the corruption is shot noise unless the user named one.
    If `free_to_degrade`, the user has left open whether to train on corrupted images, and that is
    turned off too if it lowers the accuracy in a trial. `say` receives the reasons.
    """
    chosen: Choice = {"exposure": "none"}
    note = "The classes differ in brightness, so the model does not correct exposure (--exposure)."
    if "corruption" in given:
        if NIGHT in expand_corruption_names(given["corruption"]):
            note += " The corruption night may erase that difference."
        say(note)
        return chosen
    chosen["corruption"] = SHOT_NOISE
    note += " The corruption is shot_noise, which does not darken the images."
    if free_to_degrade and trials and noise_hides_label(trials):
        chosen["degrade"] = False
        note += " It is not applied in training, since it lowered accuracy in a trial (--degrade)."
    say(note)
    return chosen
