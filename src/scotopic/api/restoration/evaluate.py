"""`evaluate` on a model that restores images."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from scotopic.api.audit.held_out import can_cut_again
from scotopic.api.audit.subjects import run_record
from scotopic.api.noise_options import check_noise, kept_noise
from scotopic.api.restoration.preparation import checked_suite, fingerprints, sensor_for
from scotopic.api.restoration.recipe import check_applies
from scotopic.api.restoration.results import write_results
from scotopic.corruptions.base import ladder_for
from scotopic.data import groups
from scotopic.data.layouts import Data, source_of
from scotopic.data.pairs.listing import PairListings
from scotopic.data.pairs.pairs import Pairs
from scotopic.data.pairs.sources import check_apart, list_pairs, read_pairs
from scotopic.data.pairs.splitting import cut, depth_of, given_whites, note_range, peak_of
from scotopic.data.reading import Reading, inheriting
from scotopic.errors import InputError
from scotopic.evaluation.restoration import PairExam
from scotopic.models.restorer import Restorer
from scotopic.options.data import NONE
from scotopic.options.noise import NOISE_OPTIONS
from scotopic.runs.folder import EVALUATION_FILES, Run
from scotopic.runs.model_files import READING
from scotopic.runs.output import evaluation_output
from scotopic.runs.restorers import SavedRestorer, read_restorer
from scotopic.training.device import choose_device

log = logging.getLogger(__name__)


def evaluate_restorer(
    model: str,
    data: Data,
    out: str | os.PathLike[str],
    given: Mapping[str, Any],
    *,
    overwrite: bool,
    allow_code: bool,
) -> dict[str, Any]:
    saved = read_restorer(model, allow_code=allow_code)
    device = choose_device(given.get("device", "auto"))
    check_apart(data, out)
    with evaluation_output(out, overwrite=overwrite) as output:
        exam, used, reading = pair_exam(saved, data, given)
        test = exam.split
        for note in reading.notes:
            log.warning(note)
        facts = {
            "method": saved.training["method"],
            "training": saved.training,
            "options": {"model": model, **used},
            "data": {"path": source_of(data), "paired": test.paired, "splits": {"test": len(test)}},
            "notes": reading.notes,
        }
        restorer = saved.build(Restorer).to(device)
        output.create(replacing=EVALUATION_FILES)
        write_results(output.path, restorer, exam, facts)
        return Run(output.path).results


def pair_exam(
    saved: SavedRestorer, data: Data, given: Mapping[str, Any]
) -> tuple[PairExam, dict[str, Any], Reading]:
    """The test images with their noise, and the options that were used: the run's by default."""
    check_applies(given)
    seed = saved.training.get("data_seed", saved.training["seed"])
    used = kept_noise(saved.training, given) | {"seed": seed} | dict(given)
    used.pop("device", None)
    check_noise(used)
    listings, reading = pairs_like(data, given, saved.reading)
    test = _with_whites(_test_pairs(listings, saved, seed, reading), saved, reading)
    # Only clean images are their own targets. The noise that stood in for real inputs is then idle.
    simulated = saved.blueprint.inputs == saved.blueprint.targets and used["corruption"] != NONE
    if simulated and test.paired and not given.keys() & {*NOISE_OPTIONS}:
        used = {k: v for k, v in used.items() if k not in NOISE_OPTIONS} | {"corruption": NONE}
        reading.choices.append("These pairs are scored as they are; --corruption adds noise.")
    if used["corruption"] != NONE:
        used.setdefault("ladder", ladder_for(*test.shape[1:]))
    elif not test.paired:
        raise InputError("These images have no targets. Add them, or name a --corruption.")
    if "split_by" in given:
        groups.check_column(test, given["split_by"], "--split-by")
    used |= sensor_for(test, used, reading)
    own = saved.reading.get("group", ())
    usable = own and all(name == NONE or groups.has_column(test, name) for name in own)
    by = groups.group_columns(given.get("group", own if usable else None), test, reading)
    suite = checked_suite(used, [test], reading)
    exam = PairExam(test, suite, used["seed"], "test", by, reading.options.split_by)
    if exam.groups and by != tuple(own):  # Those passed in training.
        groups.check_not_too_many(exam.groups, by)
    return exam, used, reading


def pairs_like(
    data: Data, given: Mapping[str, Any], of_the_run: Mapping[str, Any]
) -> tuple[PairListings, Reading]:
    """List the data as the run listed its own, less the options that name what it lacks."""
    inherited = {
        k: v for k, v in of_the_run.items() if k in READING and k not in ("white_level", "group")
    }
    return inheriting(inherited, given, lambda reading: (list_pairs(data, reading)[1], reading))


def _test_pairs(listings: PairListings, saved: SavedRestorer, seed: int, reading: Reading) -> Pairs:
    say, channels = reading.choices.append, saved.blueprint.channels
    if "test" in listings:
        return read_pairs({"test": listings["test"]}, reading, channels)["test"]
    found, trained_on = read_pairs(listings, reading, channels), run_record(saved.path).fingerprints
    own = fingerprints(found) == {
        name: one for name, one in trained_on.items() if name != "columns"
    }
    if own and can_cut_again(found, saved.reading, trained_on, say):
        say("This is the run's own data, so only the images that it held out are scored.")
        return cut(found, seed, saved.reading.get("split_by"), reading)["test"]
    if "val" in found:
        say("The data has no test split, so its validation split is scored.")
        return found["val"]
    say(
        "The data has no test split, so all its images are scored. "
        "If the model trained on some of them, these scores are too high."
    )
    return found["train"]


def _with_whites(pairs: Pairs, saved: SavedRestorer, reading: Reading) -> Pairs:
    """The model's, unless the user gives these files' own."""
    blueprint, given = saved.blueprint, given_whites(pairs, reading)
    scales = blueprint.inputs, blueprint.targets if pairs.paired else blueprint.inputs
    if given[0] and scales[0].white != scales[1].white:
        given[1] = None  # As in `predict`, the outputs stay in the units of training's targets.
    whites = [own or scale.white for own, scale in zip(given, scales, strict=True)]
    for side, scale, white in zip(pairs.sides, scales, whites, strict=True):
        usual = min(scale.mean) if any(given) or depth_of(side, pairs) == scale.bits else None
        note_range("These images reach", peak_of(side, pairs) / white, usual, reading)
    return replace(pairs, whites=(whites[0], whites[1]))
