"""Measure what survives denoising, by adding known signals to the user's own data.

Each signal comes with its own photon noise. The sample is denoised with it and without it, and the
difference is what the denoiser let through.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, product
from typing import NamedTuple

import torch
from torch import Tensor

from scotopic.runs.signal_checks import Check, Survival
from scotopic.tasks.restore.checks.sample import Sample
from scotopic.tasks.restore.movie.lowrank import blur_frames


class Signal(NamedTuple):
    size: int  # Its diameter in pixels, at half its height.
    strength: float  # A transient's ΔF/F, or a spot's height in deviations of the noise.
    decay: int = 0  # The frames in which a transient falls to 1/e. It rises within one.


class _Injection(NamedTuple):
    signal: Signal
    footprint: Tensor  # [H, W], with a height of 1.
    trace: Tensor  # Over the frames or channels, with a height of 1.
    peaks: list[slice]  # Where along the trace the height is measured.


Site = tuple[int, int]

_MOVIE_SIZES, _MOVIE_STRENGTHS, _DECAYS = (3, 6, 12), (1.0, 0.5), (1, 3, 10, 30)
_FAINT_STRENGTHS, _FAINTEST_HEIGHT = (0.2, 0.1, 0.05, 0.02, 0.01), 0.8
_PICTURE_SIZES, _PICTURE_STRENGTHS = (4, 2, 8), (2.0, 1.0, 4.0)
_SITES, _GAP = 16, 6
_FRAMES_PER_TRANSIENT, _PEAK_FRAMES = 160, 3
_REMOVED, _REMOVED_RADIUS = 8, 5


def check_sample(sample: Sample, seed: int) -> Check:
    """Measure what survives, and look for ghosts."""
    return {
        "name": sample.name,
        "kind": "movie" if sample.is_movie else "picture",
        "survival": measure_survival(sample, seed),
        "ghosts": measure_ghosts(sample, seed),
        "facts": list(sample.facts()),
    }


def measure_survival(sample: Sample, seed: int) -> list[Survival]:
    """Return the share of each kind of signal that is kept. The first is a typical one."""
    generator = torch.Generator().manual_seed(seed)
    plain = sample.denoise(sample.noisy)
    level = _level(sample)
    deviation = sample.variance(level).sqrt()
    unit = (level - sample.dark).clamp_min(0) if sample.is_movie else deviation
    found = defaultdict[Signal, list[list[float]]](list)
    for injections in (_transients if sample.is_movie else _spots)(sample, generator):
        heights = [
            injection.signal.strength * _mean_under(unit, injection) for injection in injections
        ]
        light = torch.einsum(
            "nt,nyx->tyx",
            torch.stack(
                [each.trace * height for each, height in zip(injections, heights, strict=True)]
            ),
            torch.stack([injection.footprint for injection in injections]),
        )
        added = _with_photon_noise(light, level, sample, generator)
        passed = sample.denoise(sample.noisy + added) - plain
        for injection, height in zip(injections, heights, strict=True):
            over_noise = float((height / _mean_under(deviation, injection)).mean())
            given = _rises(added.where(~passed.isnan(), torch.nan), injection)
            for rises in zip(_rises(passed, injection), given, strict=True):
                if not math.isnan(rises[0]) and over_noise > 0:
                    found[injection.signal].append([*rises, over_noise])
    rows = (_summarise(signal, torch.tensor(events)) for signal, events in found.items())
    return [row for row in rows if math.isfinite(row["kept"])]


def measure_ghosts(sample: Sample, seed: int) -> float | None:
    """Remove the most distinct structures, and return the share of their contrast that comes back.

    A movie loses them for its last third only, so that the denoiser has seen them. Returns None if
    nothing stands out enough to tell.
    """
    level = _level(sample)
    scene = level.mean(0)
    first = 2 * len(sample.noisy) // 3 if sample.is_movie else 0
    contrast = blur_frames(scene, 1.5) - blur_frames(scene, 6)
    emptied, removed = level.clone(), torch.zeros_like(scene, dtype=torch.bool)
    for site in choose_sites(contrast, 4 * _REMOVED_RADIUS, _REMOVED, _usable(sample)):
        distance = _distance(scene, site)
        around = level[:, distance <= 2 * _REMOVED_RADIUS].quantile(0.25, 1, keepdim=True)
        emptied[:, distance <= _REMOVED_RADIUS] = around
        removed |= distance <= _REMOVED_RADIUS
    white = torch.randn(sample.noisy[first:].shape, generator=torch.Generator().manual_seed(seed))
    changed = sample.noisy.clone()
    empty = emptied + sample.variance(emptied).sqrt() * sample.correlate(white)
    changed[first:] = empty.where(removed, changed[first:])
    lost = (level - emptied).clamp_min(0)
    returned = (sample.denoise(changed)[first:] - emptied).nan_to_num(0)
    energy = lost.square().expand_as(returned)
    if (energy / sample.variance(emptied)).sum() < 50**2:  # Noise alone would give over 2%.
        return None
    return float((returned * lost).sum() / energy.sum())


def choose_sites(score: Tensor, spacing: float, count: int, usable: Tensor) -> list[Site]:
    """Choose up to `count` usable pixels with the highest `score`, at least `spacing` apart."""
    score, sites = score.masked_fill(~usable | score.isnan(), -torch.inf), list[Site]()
    while len(sites) < count and score.max() > -torch.inf:
        sites.append(divmod(int(score.argmax()), score.shape[1]))
        score = score.masked_fill(_distance(score, sites[-1]) < spacing, -torch.inf)
    return sites


def _transients(sample: Sample, generator: torch.Generator) -> Iterator[list[_Injection]]:
    """Yield a set of transients for each run of the denoiser. They lie where the light is."""
    length, scene = len(sample.noisy), _level(sample)[0]
    decays = [decay for decay in _DECAYS if decay <= max(1, length / 4)]
    typical = [Signal(6, 1.0, max(decay for decay in decays if decay <= 10))]
    # In a bright movie, all those stand far out of the noise. So add one that is about as high.
    light = float(((scene - sample.dark) / sample.variance(scene).sqrt()).quantile(0.9))
    faint = [share for share in _FAINT_STRENGTHS if share * light >= _FAINTEST_HEIGHT][-1:]
    kinds = product((*_MOVIE_STRENGTHS, *faint), _MOVIE_SIZES)
    grid = ([Signal(size, strength, decay) for decay in decays] for strength, size in kinds)
    count = max(1, length // _FRAMES_PER_TRANSIENT)
    for signals in (typical, *grid):
        size, injections = signals[0].size, []
        sites = choose_sites(blur_frames(scene, size / 3), size + _GAP, _SITES, _usable(sample))
        for site, signal in zip(sites, cycle(signals), strict=False):
            places = torch.arange(count) + 0.1 + 0.6 * torch.rand(count, generator=generator)
            onsets = (places * length / count).long()
            since = torch.arange(length) - onsets[:, None]
            trace = torch.exp(-since / signal.decay).where(since >= 0, 0).sum(0)
            frames = min(_PEAK_FRAMES, signal.decay)
            peaks = [slice(onset, onset + frames) for onset in onsets.tolist()]
            injections.append(_Injection(signal, _footprint(scene, site, size), trace, peaks))
        if injections:
            yield injections


def _spots(sample: Sample, generator: torch.Generator) -> Iterator[list[_Injection]]:
    """Yield one set of spots of all kinds, at random places."""
    signals = [Signal(*kind) for kind in product(_PICTURE_SIZES, _PICTURE_STRENGTHS)]
    chance = torch.rand(sample.noisy.shape[1:], generator=generator)
    sites = choose_sites(chance, max(_PICTURE_SIZES) + 2 * _GAP, 12 * len(signals), _usable(sample))
    trace, pairs = torch.ones(len(sample.noisy)), zip(sites, cycle(signals), strict=False)
    if sites:
        yield [
            _Injection(signal, _footprint(chance, site, signal.size), trace, [slice(None)])
            for site, signal in pairs
        ]


def _with_photon_noise(
    light: Tensor, level: Tensor, sample: Sample, generator: torch.Generator
) -> Tensor:
    """Turn `light` into photons, of the size that raises the noise as the file's own light does."""
    step = sample.variance(level).sqrt()
    photon = ((sample.variance(level + step) - step.square()) / step).maximum(step / 1e3)
    noise = torch.poisson(light / photon, generator) * photon - light
    return light + sample.correlate(noise)


def _rises(movie: Tensor, injection: _Injection) -> list[float]:
    """Measure each peak of an injection, above the frames in which it is absent."""
    trace = movie[:, injection.footprint > 0.5].nanmean(1)
    baseline = trace[injection.trace < 0.05].nanmean().nan_to_num(0)
    return [float(trace[peak].mean() - baseline) for peak in injection.peaks]


def _summarise(signal: Signal, events: Tensor) -> Survival:
    passed, given, over_noise = events.T
    kept, count = passed.sum() / given.sum(), len(events)
    error = (passed - kept * given).std() / given.mean() / count**0.5 if count > 2 else None
    return {
        "size": signal.size,
        "strength": signal.strength,
        "decay": signal.decay,
        "over_noise": float(over_noise.mean()),
        "kept": float(kept),
        "standard_error": None if error is None else abs(float(error)),
        "count": count,
    }


def _level(sample: Sample) -> Tensor:
    """Return the light without noise: [1, H, W] for a movie, and [C, H, W] for a picture."""
    level = sample.output.nanmean(0, keepdim=True) if sample.is_movie else sample.output
    return level.nan_to_num(float(level.nanmedian()))


def _usable(sample: Sample) -> Tensor:
    """Mark the pixels that are nearly always measured, and not at the very edge."""
    counts = (~sample.noisy.isnan()).sum(0)
    measured = counts > 0.9 * counts.max()
    return torch.nn.functional.pad(measured[2:-2, 2:-2], (2, 2, 2, 2))


def _mean_under(image: Tensor, injection: _Injection) -> Tensor:
    return image[:, injection.footprint > 0.5].mean(1)


def _footprint(image: Tensor, site: Site, size: int) -> Tensor:
    """Return a disc with a soft edge."""
    shape = 0.5 ** (2 * _distance(image, site) / size) ** 4
    return shape * (shape > 1e-3)


def _distance(image: Tensor, site: Sequence[int]) -> Tensor:
    rows, columns = (torch.arange(size) - at for size, at in zip(image.shape, site, strict=True))
    return (rows[:, None].square() + columns.square()).sqrt()
