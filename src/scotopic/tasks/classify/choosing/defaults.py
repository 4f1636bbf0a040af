"""The defaults that depend on what the images show."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from scotopic.corruptions.suite import expanded
from scotopic.data.split import Split
from scotopic.errors import DownloadError
from scotopic.methods.table import AUTO
from scotopic.models import dinov2
from scotopic.options.checks import Options, flag
from scotopic.options.data import NONE
from scotopic.options.models import LARGEST_FOR_SMALL, own_model, takes_weights
from scotopic.options.noise import NIGHT, SHOT_NOISE
from scotopic.options.noise_conflicts import OF_DEGRADING
from scotopic.options.train import TrainOptions
from scotopic.planning.given import NEED_WEIGHTS
from scotopic.tasks.classify.choosing.labels import (
    apart_by_brightness,
    light_is_label,
    mirror_is_safe,
    noise_hides_label,
)
from scotopic.tasks.classify.choosing.networks import FEATURES, best_network
from scotopic.tasks.classify.choosing.trials import PLAIN, SmallTrials
from scotopic.tasks.classify.recipe import is_head_only

log = logging.getLogger(__name__)

Say = Callable[[str], None]

_FEWEST_FOR_TRIALS = 20  # Validation images.
_OF_A_NETWORK = (*NEED_WEIGHTS, "lr")


def from_the_images(
    train: Split, val: Split, run: TrainOptions, given: Options, say: Say
) -> dict[str, Any]:
    """Options that are not `given`. `run` has those that would hold without these."""
    auto, night = given.get("method", AUTO) == AUTO, NIGHT in expanded(run.corruption)
    trials = SmallTrials(train, val, run) if len(val) >= _FEWEST_FOR_TRIALS else None
    if not auto and not night:
        return _mirroring(trials, {"model": run.model, **given}, say)
    free_to_degrade = auto and not {"degrade", *OF_DEGRADING} & given.keys()
    treated = {"exposure": "local", "degrade": night and given.get("degrade", auto or run.degrade)}
    chosen: dict[str, Any] = {}
    open_question = "exposure" not in given
    if given.get("exposure") == "none":  # Then only a `night` that nobody named can erase it.
        treated["exposure"] = "none"
        open_question = bool(treated["degrade"]) and "corruption" not in given
    if open_question and (
        light_is_label(trials, train, treated) if trials else apart_by_brightness(train).any()
    ):
        chosen = _keeping_the_light(trials, given, say, free_to_degrade=free_to_degrade)
        treated = PLAIN
    open_model = auto and not {"model", "teacher"} & given.keys()
    if open_model and (fixed := [n for n in _OF_A_NETWORK if n in given]):
        say(f"The model is {run.model}, by image size: {flag(fixed[0])} suits one network only.")
    elif open_model:
        chosen |= _network(trials, (train, val), run, treated, own_model(given), say)
        if not takes_weights(chosen["model"]) and max(train.shape[1:]) > LARGEST_FOR_SMALL:
            chosen["network_size"] = LARGEST_FOR_SMALL
    values = {"model": run.model, **chosen, **given}
    pretrained = takes_weights(values["model"]) and values.get("weights") != NONE
    chosen.setdefault("exposure", "gain" if pretrained else "local")
    if "corruption" in chosen and free_to_degrade and is_head_only(values):
        chosen["degrade"] = False
    chosen |= _mirroring(trials, values, say)
    return {name: value for name, value in chosen.items() if name not in given}


def _mirroring(trials: SmallTrials | None, values: Options, say: Say) -> dict[str, Any]:
    if "flip" in values or is_head_only(values):
        return {}
    if not (safe := trials is not None and mirror_is_safe(trials)):
        say("Images are not mirrored, as no trial shows that they keep their class (--flip).")
    return {"flip": safe}


def _keeping_the_light(
    trials: SmallTrials | None, given: Options, say: Say, *, free_to_degrade: bool
) -> dict[str, Any]:
    chosen: dict[str, Any] = {"exposure": "none"}
    said = "The classes differ in their light, so the model leaves it as it is (--exposure)."
    if "corruption" in given:
        say(said + " night may erase that difference." * (NIGHT in expanded(given["corruption"])))
        return chosen
    chosen["corruption"] = SHOT_NOISE
    said += " The corruption is shot_noise, which takes no light away."
    if free_to_degrade and trials and noise_hides_label(trials):
        chosen["degrade"] = False
        said += " Training goes without it, since it cost accuracy in a trial (--degrade)."
    say(said)
    return chosen


def _network(
    trials: SmallTrials | None,
    splits: tuple[Split, Split],
    run: TrainOptions,
    treated: Options,
    own: str,
    say: Say,
) -> Mapping[str, Any]:
    if trials:
        return best_network(trials, splits, run, treated, own, say)
    options, (_, height, width) = {"model": own}, splits[0].shape
    if max(height, width) > LARGEST_FOR_SMALL:
        try:
            dinov2.published((3, *dinov2.input_size(height, width)), 2, None)
            options = FEATURES
        except DownloadError as error:
            say(f"{error.cause} The choice goes on without it.")
    say(
        f"The model is {options['model']}, for images of {width}×{height} pixels. A trial of "
        f"others needs {_FEWEST_FOR_TRIALS} validation images."
    )
    return options
