"""The corruptions of one run, and the groups that they make."""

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
from scotopic.options.noise import NIGHT, SENSOR, Ladder, named, sensor_fields
from scotopic.options.sensor import Sensor

_FIXED = {NIGHT: LESS_LIGHT, **CORRUPTIONS}


def corrupter_for(corruption: str | Sensor, ladder: Ladder) -> Corrupter[Any]:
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
    """An image's kind is the place of its corruption among these."""

    corrupters: Mapping[str, Corrupter[Any]]

    @property
    def groups(self) -> dict[str, tuple[Corrupter[Any], int]]:
        """By name: `0`, then `1` to `5`; or of several corruptions, `snow/1` and so on."""
        groups = {"0": (next(iter(self.corrupters.values())), 0)}
        for name, corrupter in self.corrupters.items():
            prefix = f"{name}/" * (len(self.corrupters) > 1)
            groups |= {f"{prefix}{n}": (corrupter, n) for n in range(1, SEVERITIES)}
        return groups

    @staticmethod
    def group_of(kinds: Tensor, severities: Tensor) -> Tensor:
        """Each image's place [N] in `groups`."""
        return (kinds * (SEVERITIES - 1) + severities).where(severities > 0, 0)

    def draw(self, streams: Streams) -> Tensor:
        """A kind for each stream, [N], all equally likely."""
        return (streams.uniform().double() * len(self.corrupters)).long()

    def reachable(self, kinds: Tensor, own: Tensor, wanted: Tensor) -> Tensor:
        ends = torch.stack([one.reachable(own, wanted) for one in self.corrupters.values()])
        return ends.gather(0, kinds[None])[0]

    def __call__(
        self,
        images: Tensor,
        kinds: Tensor,
        severities: Tensor,
        streams: Streams,
        own: Tensor | None = None,
    ) -> Tensor:
        """As a `Corrupter`, with each image under the corruption of its kind."""
        corrupters = list(self.corrupters.values())
        if len(corrupters) == 1:
            return corrupters[0](images, severities, streams, own)
        result = torch.empty_like(images)
        for kind in kinds.unique().tolist():
            rows = (kinds == kind).nonzero()[:, 0]
            start = None if own is None else own[rows]
            result[rows] = corrupters[kind](images[rows], severities[rows], streams[rows], start)
        return result


def expanded(corruption: str | tuple[str, ...] | list[str]) -> tuple[str, ...]:
    """The single names that the option `corruption` stands for."""
    names = (one for name in named(corruption) for one in SETS.get(name, (name,)))
    return tuple(name for name in dict.fromkeys(names) if name != NONE)


def takes(corruption: str | Sensor, shape: Sequence[int]) -> bool:
    try:
        corrupter_for(corruption, "cifar").check(shape)
    except InputError:
        return False
    return True


def suite_for(options: Options, shape: Sequence[int]) -> Suite | None:
    """What resolved `options` name, for images of `shape` (C, H, W). None for `none`.

    A corruption that cannot take the shape is an error, unless only a set's name brought it in.
    """
    corrupters = {}
    for name in expanded(options["corruption"]):
        corruption = Sensor(**sensor_fields(options)) if name == SENSOR else name
        corrupter = corrupter_for(corruption, options["ladder"])
        camera, robust = options.get("night_camera"), options.get("robust_light") is not False
        if name == NIGHT and (camera or not robust):
            corrupter = Corrupter(less_light(camera, keep_overlays=robust), options["ladder"])
        if name in named(options["corruption"]) or takes(name, shape):
            corrupter.check(shape)
            corrupters[name] = corrupter
    return Suite(corrupters) if corrupters else None
