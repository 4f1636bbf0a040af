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

from scotopic.runs.signal_checks import SignalCheck, Survival
from scotopic.tasks.restore.checks.sample import Sample
from scotopic.tasks.restore.movie.lowrank import blur_frames


class Signal(NamedTuple):
    """The size, strength and duration of a test signal.

    It is a transient (a brief rise in brightness) in a movie, and a spot in a picture.
    """

    size: int  # Its diameter in pixels, at half its height.
    strength: float  # A transient's ΔF/F, or a spot's height in deviations of the noise.
    decay: int = 0  # The number of frames in which a transient falls to 1/e. It rises within one.


class _Injection(NamedTuple):
    """One test signal placed in a sample: where it lies, and how it varies over time."""

    signal: Signal
    footprint: Tensor  # [H, W], with a height of 1.
    trace: Tensor  # Over the frames or channels, with a height of 1.
    peaks: list[slice]  # Where along the trace the height is measured.


Site = tuple[int, int]

_MOVIE_SIZES, _MOVIE_STRENGTHS, _DECAYS = (3, 6, 12), (1.0, 0.5), (1, 3, 10, 30)
_FAINT_STRENGTHS, _FAINTEST_HEIGHT = (0.2, 0.1, 0.05, 0.02, 0.01), 0.8
_PICTURE_SIZES, _PICTURE_STRENGTHS = (4, 2, 8), (2.0, 1.0, 4.0)
_SITES, _GAP = 16, 6  # The most transients in one run, and the gap between them in pixels.
_FRAMES_PER_TRANSIENT, _PEAK_FRAMES = 160, 3
# The number of structures that the ghost check erases, and their radius in pixels.
_REMOVED, _REMOVED_RADIUS = 8, 5


def check_sample(sample: Sample, seed: int) -> SignalCheck:
    """Run the report's checks on `sample`, and return their results.

    They measure how much of an added signal survives denoising, and whether erased structures
    reappear as ghosts.
    """
    return {
        "name": sample.name,
        "kind": "movie" if sample.is_movie else "picture",
        "survival": measure_survival(sample, seed),
        "ghosts": measure_ghosts(sample, seed),
        "facts": list(sample.facts()),
    }


def measure_survival(sample: Sample, seed: int) -> list[Survival]:
    """Add test signals to `sample`, and measure the fraction of each that survives denoising.

    Return one row for each kind of signal. The first row is a typical signal, which the headline
    quotes.
    """
    generator = torch.Generator().manual_seed(seed)
    plain = sample.denoise(sample.noisy)
    level = _level(sample)
    deviation = sample.variance(level).sqrt()
    unit = (level - sample.dark).clamp_min(0) if sample.is_movie else deviation
    events_by_signal = defaultdict[Signal, list[list[float]]](list)
    for injections in (_transients if sample.is_movie else _spots)(sample, generator):
        heights = [
            injection.signal.strength * _mean_under(unit, injection) for injection in injections
        ]
        light = torch.einsum(
            "nt,nyx->tyx",
            torch.stack(
                [
                    injection.trace * height
                    for injection, height in zip(injections, heights, strict=True)
                ]
            ),
            torch.stack([injection.footprint for injection in injections]),
        )
        added = _with_photon_noise(light, level, sample, generator)
        passed = sample.denoise(sample.noisy + added) - plain
        for injection, height in zip(injections, heights, strict=True):
            over_noise = float((height / _mean_under(deviation, injection)).mean())
            added_rises = _rises(added.where(~passed.isnan(), torch.nan), injection)
            for rises in zip(_rises(passed, injection), added_rises, strict=True):
                if not math.isnan(rises[0]) and over_noise > 0:
                    events_by_signal[injection.signal].append([*rises, over_noise])
    rows = (_summarise(signal, torch.tensor(events)) for signal, events in events_by_signal.items())
    return [row for row in rows if math.isfinite(row["kept"])]


def measure_ghosts(sample: Sample, seed: int) -> float | None:
    """Erase the most distinct structures, denoise, and return the fraction that reappears.

    The fraction is of their contrast. It exposes a denoiser that has memorised the scene. In a
    movie they are erased only in the last third, so that the denoiser has seen them. Return None if
    no structure stands out enough from the noise to measure this.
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
    # Noise alone would then change the result by more than 2%.
    if (energy / sample.variance(emptied)).sum() < 50**2:
        return None
    return float((returned * lost).sum() / energy.sum())


def choose_sites(score: Tensor, spacing: float, count: int, usable: Tensor) -> list[Site]:
    """Choose up to `count` pixels with the highest `score` [H, W], at least `spacing` apart.

    Only pixels marked in `usable` are chosen. Return the row and column of each.
    """
    score, sites = score.masked_fill(~usable | score.isnan(), -torch.inf), list[Site]()
    while len(sites) < count and score.max() > -torch.inf:
        sites.append(divmod(int(score.argmax()), score.shape[1]))
        score = score.masked_fill(_distance(score, sites[-1]) < spacing, -torch.inf)
    return sites


def _transients(sample: Sample, generator: torch.Generator) -> Iterator[list[_Injection]]:
    """Yield lists of brief test flashes to add to a movie, placed in its brightest areas.

    Each list is for one run of the denoiser, and has flashes of one size and strength.
    """
    length, scene = len(sample.noisy), _level(sample)[0]
    decays = [decay for decay in _DECAYS if decay <= max(1, length / 4)]
    typical = [Signal(6, 1.0, max(decay for decay in decays if decay <= 10))]
    # In a bright movie, the standard strengths all stand far above the noise. So add one that is
    # about as high as the noise.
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
    """Yield a single list of test spots to add to a picture, at random places.

    It has spots of every size and strength. Nothing is yielded if no pixel is usable.
    """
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
    """Return the added `light` with its own Poisson noise.

    The value of a photon is chosen so that the variance rises with the light as it does in the
    file, at the brightness `level`.
    """
    step = sample.variance(level).sqrt()
    photon = ((sample.variance(level + step) - step.square()) / step).maximum(step / 1e3)
    noise = torch.poisson(light / photon, generator) * photon - light
    return light + sample.correlate(noise)


def _rises(movie: Tensor, injection: _Injection) -> list[float]:
    """Measure how far `movie` rises above its baseline at each peak of the test signal.

    Only the area of `injection` is used. The baseline is its mean over the frames without the
    signal, or 0 if there are none, as in a picture.
    """
    trace = movie[:, injection.footprint > 0.5].nanmean(1)
    baseline = trace[injection.trace < 0.05].nanmean().nan_to_num(0)
    return [float(trace[peak].mean() - baseline) for peak in injection.peaks]


def _summarise(signal: Signal, events: Tensor) -> Survival:
    """Compute the fraction of `signal` that was kept over all `events`, with its standard error.

    Each row of `events` holds the rise that passed the denoiser, the rise that was added, and its
    height relative to the noise.
    """
    passed, added, over_noise = events.T
    kept, count = passed.sum() / added.sum(), len(events)
    error = (passed - kept * added).std() / added.mean() / count**0.5 if count > 2 else None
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
    """Estimate the noise-free brightness: [1, H, W] for a movie, and [C, H, W] for a picture."""
    level = sample.output.nanmean(0, keepdim=True) if sample.is_movie else sample.output
    return level.nan_to_num(float(level.nanmedian()))


def _usable(sample: Sample) -> Tensor:
    """Mark the pixels that are nearly always measured, and not at the very edge."""
    counts = (~sample.noisy.isnan()).sum(0)
    measured = counts > 0.9 * counts.max()
    return torch.nn.functional.pad(measured[2:-2, 2:-2], (2, 2, 2, 2))


def _mean_under(image: Tensor, injection: _Injection) -> Tensor:
    """Average each frame or channel of `image` over the area of `injection`."""
    return image[:, injection.footprint > 0.5].mean(1)


def _footprint(image: Tensor, site: Site, size: int) -> Tensor:
    """Return a soft-edged disc of diameter `size` at `site`, in the shape of `image` [H, W]."""
    shape = 0.5 ** (2 * _distance(image, site) / size) ** 4
    return shape * (shape > 1e-3)


def _distance(image: Tensor, site: Sequence[int]) -> Tensor:
    """Return the distance from `site` of each pixel of `image` [H, W]."""
    rows, columns = (torch.arange(size) - at for size, at in zip(image.shape, site, strict=True))
    return (rows[:, None].square() + columns.square()).sqrt()
