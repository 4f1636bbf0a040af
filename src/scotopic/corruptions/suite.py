"""The set of corruptions that a run uses, and its groups by corruption and severity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from scotopic.corruptions.base import Corrupter
from scotopic.corruptions.night import LESS_LIGHT, less_light
from scotopic.corruptions.registry import CORRUPTIONS
from scotopic.corruptions.sensor.camera import sensor_corruption
from scotopic.corruptions.streams import Streams
from scotopic.errors import InputError, suggest
from scotopic.options.checks import Options
from scotopic.options.corruptions import SETS, SEVERITIES, SINGLE_NAMES
from scotopic.options.data import NONE
from scotopic.options.noise import NIGHT, SENSOR, Ladder, corruption_names, sensor_fields
from scotopic.options.sensor import Sensor

_FIXED = {NIGHT: LESS_LIGHT, **CORRUPTIONS}


def corrupter_for(corruption: str | Sensor, ladder: Ladder) -> Corrupter[Any]:
    """Return the `Corrupter` for a corruption's name or a `Sensor`, with the given `ladder`."""
    if isinstance(corruption, Sensor):
        return Corrupter(sensor_corruption(corruption), ladder)
    if not isinstance(corruption, str) or corruption not in SINGLE_NAMES:
        advice = suggest(str(corruption), SINGLE_NAMES)
        raise InputError(f"There is no corruption {corruption!r}. {advice}")
    if corruption == SENSOR:
        return corrupter_for(Sensor(), ladder)
    return Corrupter(_FIXED[corruption], ladder)


@dataclass(frozen=True)
class Suite:
    """The corruptions that one run uses, by name.

    In the methods below, an image's "kind" is the index of its corruption in `corrupters`.
    """

    corrupters: Mapping[str, Corrupter[Any]]

    @property
    def groups(self) -> dict[str, tuple[Corrupter[Any], int]]:
        """Return the corrupter and the severity of each group, by the group's name.

        The clean group is `0`. With one corruption the others are `1` to `5`. With several, they
        are named like `snow/1`.
        """
        groups = {"0": (next(iter(self.corrupters.values())), 0)}
        for name, corrupter in self.corrupters.items():
            prefix = f"{name}/" if len(self.corrupters) > 1 else ""
            groups |= {f"{prefix}{n}": (corrupter, n) for n in range(1, SEVERITIES)}
        return groups

    @staticmethod
    def group_of(kinds: Tensor, severities: Tensor) -> Tensor:
        """Return each image's index [N] in `groups`, from its corruption and its severity.

        `kinds` [N] holds the index of each image's corruption. All clean images are in group 0.
        """
        return (kinds * (SEVERITIES - 1) + severities).where(severities > 0, 0)

    def draw(self, streams: Streams) -> Tensor:
        """Draw the index of a corruption for each stream, [N], with equal probabilities."""
        return (streams.uniform().double() * len(self.corrupters)).long()

    def reachable(self, kinds: Tensor, current: Tensor, wanted: Tensor) -> Tensor:
        """Return the severities [N] that images at `current` reach when degraded to `wanted`.

        `kinds` [N] gives the index of each image's corruption.
        """
        reached = torch.stack(
            [corrupter.reachable(current, wanted) for corrupter in self.corrupters.values()]
        )
        return reached.gather(0, kinds[None])[0]

    def __call__(
        self,
        images: Tensor,
        kinds: Tensor,
        severities: Tensor,
        streams: Streams,
        current: Tensor | None = None,
    ) -> Tensor:
        """Return a copy of `images` corrupted to `severities`, each by the corruption in `kinds`.

        `kinds` [N] holds indices into `corrupters`. `current` [N] gives the severities that the
        images already have; by default they are clean.
        """
        corrupters = list(self.corrupters.values())
        if len(corrupters) == 1:
            return corrupters[0](images, severities, streams, current)
        result = torch.empty_like(images)
        for kind in kinds.unique().tolist():
            rows = (kinds == kind).nonzero()[:, 0]
            start = None if current is None else current[rows]
            result[rows] = corrupters[kind](images[rows], severities[rows], streams[rows], start)
        return result


def expand_corruption_names(corruption: str | tuple[str, ...] | list[str]) -> tuple[str, ...]:
    """Expand the option `corruption` into the names of single corruptions, without duplicates.

    A set such as `all` is replaced by its members, and `none` is dropped.
    """
    names = (member for name in corruption_names(corruption) for member in SETS.get(name, (name,)))
    return tuple(name for name in dict.fromkeys(names) if name != NONE)


def supports_shape(corruption: str | Sensor, shape: Sequence[int]) -> bool:
    """Return whether `corruption` can be applied to images of `shape` (C, H, W)."""
    try:
        corrupter_for(corruption, "cifar").check(shape)
    except InputError:
        return False
    return True


def suite_for(options: Options, shape: Sequence[int]) -> Suite | None:
    """Build the corruptions that the resolved `options` name, for images of `shape` (C, H, W).

    Returns None if there are none. A corruption that cannot handle the shape raises InputError if
    it was named directly, and is skipped if it is only a member of a set such as `all`.
    """
    corrupters = {}
    for name in expand_corruption_names(options["corruption"]):
        corruption = Sensor(**sensor_fields(options)) if name == SENSOR else name
        corrupter = corrupter_for(corruption, options["ladder"])
        camera, robust = options.get("night_camera"), options.get("robust_light") is not False
        if name == NIGHT and (camera or not robust):
            corrupter = Corrupter(less_light(camera, keep_overlays=robust), options["ladder"])
        if name in corruption_names(options["corruption"]) or supports_shape(name, shape):
            corrupter.check(shape)
            corrupters[name] = corrupter
    return Suite(corrupters) if corrupters else None
