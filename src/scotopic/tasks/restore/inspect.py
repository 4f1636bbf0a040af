"""Implement `scotopic.inspect` for restoration data: inputs, and their targets if they have any."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.datasets import groups
from scotopic.data.datasets.layouts import Data
from scotopic.data.datasets.problems import record_errors
from scotopic.errors import InputError
from scotopic.options.models import UNET
from scotopic.pipeline.inspect_results import Contents
from scotopic.pipeline.outline import NoiseOf
from scotopic.reports.terminal import print_counts
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.sources import list_pairs, usable_pairs

_REMEDY = "Or train with --skip-unreadable."


def inspect(data: Data, context: LoadContext, pairs: Path | None, noise_of: NoiseOf) -> Contents:
    """Decode the images to restore, and return their counts, sizes, groups and noise.

    Problems with the files are recorded in `context`. The counts include only usable pairs, and
    count each plane of a stack. `pairs` is the `--pairs` option, which this task rejects.
    `noise_of` measures the noise of a sample of frames. `context.options` is changed to skip
    unreadable files, so that all of them are reported.
    """
    if pairs is not None:
        raise InputError(
            "--pairs names second exposures for measuring the noise of a classifier's images, "
            "and this data is for restoration. Remove --pairs."
        )
    context.options = replace(context.options, skip_unreadable=True)
    layout, listings = list_pairs(data, context)
    context.problems = [
        replace(problem, remedy=f"Give each input the same name as its target. {_REMEDY}")
        if problem.kind == "unpaired"
        else problem
        for problem in context.problems
    ]
    splits, reasons = usable_pairs(listings, context)
    for name, reason in reasons.items():
        context.note("unreadable", reason, _REMEDY, [name])
    contents: Contents = {
        "layout": layout,
        "splits": {name: len(splits.get(name, ())) for name in listings},
        "classes": [],
        "counts": {},
        "groups": {},
    }
    if splits:
        _add_pixel_facts(contents, splits, context, noise_of)
    return contents


def print_contents(contents: Contents) -> None:
    """Print the number of pairs or images in each split, as `inspect` found them."""
    total, kind = (
        sum(contents["splits"].values()),
        "pair" if contents.get("paired", True) else "image",
    )
    print(f"{total:,} {kind}{'s' if total != 1 else ''} to restore, read as {contents['layout']}.")
    print_counts(f"{kind}s", {name: {"": count} for name, count in contents["splits"].items()}, [])
    if not contents.get("paired", True):
        print("They have no targets, so train takes them as noisy unless --no-noisy is given.")


def _add_pixel_facts(
    contents: Contents, splits: dict[str, Pairs], context: LoadContext, noise_of: NoiseOf
) -> None:
    """Add the groups, image sizes, channel counts, bit depths and noise to `contents`."""
    # These modules are imported late, because they import torch and every command imports this
    # file.
    from scotopic.tasks.restore.data.consecutive import consecutive_frames
    from scotopic.tasks.restore.data.splitting import prepare_splits
    from scotopic.tasks.restore.data.white_levels import with_inferred_white_levels
    from scotopic.tasks.restore.planning import frames_for_noise

    first = next(iter(splits.values()))
    if "train" in splits:
        with record_errors("splits", context):
            if first.paired:
                train = prepare_splits(splits, 0, context)["train"]
            else:  # The images are not split, because one noisy image is enough to train on.
                train = with_inferred_white_levels(splits, context, shared=False)["train"]
            first = replace(train, rows=first.rows, columns=first.columns)
    by = groups.group_columns(context.options.group, first, context)
    for name, split in splits.items() if by else ():
        with record_errors("groups", context):
            contents["groups"][name] = groups.grouping(split, by).counts()
    shapes = [shape for split in splits.values() for shape in split.shapes.tolist()]
    titles = ("inputs", "targets") if first.paired else ("images",)
    depths = [
        f"{bits}-bit {title}" if bits else f"float {title}"
        for split in splits.values()
        for title, side in zip(titles, split.sides, strict=False)
        for bits in side.bits[split.rows].tolist()
    ]
    contents["paired"] = first.paired
    sizes = Counter(f"{width}x{height}" for _, height, width in shapes)
    contents["sizes"] = dict(sizes.most_common())
    contents["channels"] = dict(Counter(str(channels) for channels, *_ in shapes))
    contents["depths"] = dict(Counter(depths))
    contents["training"] = {"model": UNET}
    noise = noise_of(frames_for_noise(first), movies=consecutive_frames(first))
    if noise["gain"] is not None and noise["encoding"] == "linear":
        counts = noise["gain"] * first.levels[0].level
        noise["summary"] += f" In the files' own numbers, the gain is {counts:.3g} per electron."
    contents["noise"] = noise
