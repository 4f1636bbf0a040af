"""Choose the defaults that depend on what the images show."""

from collections.abc import Callable
from dataclasses import replace

from scotopic.corruptions.suite import expanded
from scotopic.data.splits.missing import Splits
from scotopic.methods.registry import AUTO
from scotopic.options.checks import Options, flag
from scotopic.options.data import NONE
from scotopic.options.models import DINOV2, own_model, takes_weights
from scotopic.options.noise import NIGHT, SHOT_NOISE
from scotopic.options.noise_conflicts import OF_DEGRADING
from scotopic.options.train import TrainOptions
from scotopic.pipeline.recipe import OF_GRADIENT_STEPS, is_head_only
from scotopic.pipeline.workload import on_features
from scotopic.planning.given import NEED_WEIGHTS
from scotopic.planning.recipes import TrainingData, resolve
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

_FEWEST_FOR_TRIALS = 20  # Validation images.
_OF_A_NETWORK = (*NEED_WEIGHTS, "lr", "probe")


def select_options(
    splits: Splits, run: TrainOptions, given: Options, cache: FeatureCache, say: Say
) -> Options:
    """Return values for options that are not `given`. `run` has those that would hold otherwise."""
    train, val = splits.train, splits.val
    auto, night = given.get("method", AUTO) == AUTO, NIGHT in expanded(run.corruption)
    trials = SmallTrials(train, val, run) if len(val) >= _FEWEST_FOR_TRIALS else None
    if not auto and not night:
        return _mirroring(trials, {"model": run.model, **given}, say)
    free_to_degrade = auto and not {"degrade", *OF_DEGRADING} & given.keys()
    treated = {"exposure": "log", "degrade": night and given.get("degrade", auto or run.degrade)}
    chosen: Choice = {}
    open_question = "exposure" not in given
    if given.get("exposure") == "none":  # Then only a `night` that nobody named can erase it.
        treated["exposure"] = "none"
        open_question = bool(treated["degrade"]) and "corruption" not in given
    if open_question and _light_must_stay(trials, splits, treated, given):
        chosen = _keeping_the_light(trials, given, say, free_to_degrade=free_to_degrade)
        treated = PLAIN
    open_model = auto and not {"model", "teacher"} & given.keys()
    if open_model and (fixed := [name for name in _OF_A_NETWORK if name in given]):
        say(f"The model is {run.model}, by image size: {flag(fixed[0])} suits one network only.")
    elif open_model:
        operations = (run.budget or DEFAULT_SECONDS) * OPERATIONS_PER_SECOND
        sizes = len(train), len(val), len(splits.test)
        frozen = _on_a_frozen_backbone(given, len(train))
        passes = 1 if on_features(frozen) else frozen.epochs
        budget = Budget(operations, train.shape[1:], *sizes, given.get("network_size"), passes)
        candidates = train, replace(run, **chosen), own_model(given), treated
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
    """Return the recipe that the user's options would give a frozen DINOv2."""
    steps = {name: given[name] for name in (*OF_GRADIENT_STEPS, "loss") if name in given}
    fixed = {"model": DINOV2, "corruption": NIGHT, "device": "cpu"}
    return resolve(RECIPE, steps | fixed, TrainingData(images))


def _light_must_stay(
    trials: SmallTrials | None, splits: Splits, treated: Options, given: Options
) -> bool:
    """Test whether correcting the light, or simulating night, would erase what the labels mean."""
    differ_in_brightness = bool(apart_by_brightness(splits.train).any())
    # A frozen backbone only gets a gain, which changes nothing but the mean brightness.
    only_gain = "model" in given and is_head_only(given) and not given.get("degrade")
    if trials is None or (only_gain and not differ_in_brightness):
        return differ_in_brightness
    return light_is_label(trials, splits.train, treated)


def _mirroring(trials: SmallTrials | None, values: Options, say: Say) -> Choice:
    if "flip" in values or is_head_only(values):
        return {}
    if not (safe := trials is not None and mirror_is_safe(trials)):
        say("Images are not mirrored, as no trial shows that they keep their class (--flip).")
    return {"flip": safe}


def _keeping_the_light(
    trials: SmallTrials | None, given: Options, say: Say, *, free_to_degrade: bool
) -> Choice:
    chosen: Choice = {"exposure": "none"}
    said = "The classes differ in their light, so the model leaves it as it is (--exposure)."
    if "corruption" in given:
        if NIGHT in expanded(given["corruption"]):
            said += " night may erase that difference."
        say(said)
        return chosen
    chosen["corruption"] = SHOT_NOISE
    said += " The corruption is shot_noise, which takes no light away."
    if free_to_degrade and trials and noise_hides_label(trials):
        chosen["degrade"] = False
        said += " Training goes without it, since it cost accuracy in a trial (--degrade)."
    say(said)
    return chosen
