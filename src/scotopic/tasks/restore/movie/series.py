"""Denoise a time series of any length, in overlapping stretches of consecutive frames."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from tempfile import SpooledTemporaryFile

import torch
from torch import Tensor

from scotopic.devices.threads import torch_threads
from scotopic.tasks.restore.movie.block import denoise_block
from scotopic.tasks.restore.movie.frames import Read
from scotopic.tasks.restore.movie.motion import registered
from scotopic.tasks.restore.movie.network import NetworkSize
from scotopic.tasks.restore.movie.survey import Survey, survey_frames
from scotopic.tasks.restore.movie.tiles import Tile, TileStore

SMALLEST_SIDE = 8
IN_MEMORY = 2**27  # Bytes. Longer stretches are held in a temporary file.

_MOST_WORKERS = 8  # Each needs about 400 MB.
# In pixels. The small network gets a narrow margin, because it is chosen for speed.
_TILE_MARGINS = {"small": 6, "large": 14}
_LONGEST_STRETCH, _OVERLAP = 700, 10
# The half-width of a 90% interval, in standard deviations. A Gaussian would need 1.645, but the
# deviations are only estimates.
_NINETY_PERCENT = 1.9
# The nominal time of a pass with the large network. It is no measurement of this machine, so that
# the same movie always gets the same treatment.
_SECONDS_PER_PIXEL = 3e-7
_FIXED_FRAMES = 15  # Finding a patch's components takes as long as this many extra frames.
_USUAL_SECONDS, _MOST_USUAL_SECONDS, _MOST_PASSES = 6, 30, 8


@dataclass(frozen=True)
class SeriesOptions:
    """The options for denoising one time series."""

    network: NetworkSize
    passes: int  # The number of runs, with different patch grids, whose results are averaged.
    seed: int = 0
    uncertainty: bool = False
    scratch: str | None = None  # The folder for the temporary file.
    # A stretch of more than this many bytes is held in a temporary file.
    in_memory: int = IN_MEMORY


def choose_effort(pixels: int, length: int, budget: float | None) -> tuple[NetworkSize, int]:
    """Choose the network's size and the number of passes that fit in `budget` seconds.

    `pixels` is the total over all frames and series, and `length` is the number of frames in a
    series. Without a budget, a few seconds are assumed. The time is nominal, so the choice does not
    depend on the machine.
    """
    seconds = pixels * _SECONDS_PER_PIXEL * (1 + _FIXED_FRAMES / length)
    if seconds > max(budget or 0, _MOST_USUAL_SECONDS):
        return "small", 1
    return "large", max(1, min(_MOST_PASSES, int((budget or _USUAL_SECONDS) / seconds)))


def stretches(length: int) -> Iterator[tuple[range, range]]:
    """Divide `length` frames into stretches of about equal length, and yield two ranges for each.

    The first holds the stretch's own frames, and the second adds the overlap with its neighbours.
    """
    count = math.ceil(length / _LONGEST_STRETCH)
    for index in range(count):
        core = range(index * length // count, (index + 1) * length // count)
        yield core, range(max(0, core.start - _OVERLAP), min(length, core.stop + _OVERLAP))


def denoise_series(
    read: Read,
    length: int,
    options: SeriesOptions,
    on_sample: Callable[[Survey, Tensor], None] | None = None,
    on_progress: Callable[[float], None] = lambda frames: None,
) -> Iterator[Tensor]:
    """Denoise a time series of `length` frames, and yield each result [layers, H, W] in order.

    The first layer holds the values. Pixels without a measurement keep theirs. With
    `options.uncertainty`, a second layer holds half the width of a 90% interval.

    Args:
        read: Returns the frame with a given index.
        length: The number of frames.
        options: The network, the number of passes and other options.
        on_sample: Called once, with the `Survey` of the first stretch that has noise and the
            denoised version of its sample.
        on_progress: Called with the amount of work just done, in frames.
    """
    held: list[Tensor] = []  # The last frames of one stretch, which fade into the next.
    results: Iterator[Tensor]
    for core, frames in stretches(length):
        survey = survey_frames(read, frames, options.network, options.passes, options.seed)
        if survey is None:
            on_progress(len(core))
            results = (_unchanged(read(number), options) for number in frames)
        else:
            advance = partial(_advance, on_progress, len(core))
            results = _denoise_stretch(read, frames, survey, options, on_sample, advance)
            on_sample = survey = None
        earlier, held = held, []
        for place, result in enumerate(results):
            if place < len(earlier):
                faded = result.lerp(earlier[place], 1 - (place + 0.5) / len(earlier))
                result = faded.where(faded.isfinite(), result)
            if core.stop < length and frames[place] >= core.stop - _OVERLAP:
                held.append(result)
            else:
                yield result


def _advance(on_progress: Callable[[float], None], frames: int, share: float) -> None:
    """Report that the fraction `share` of a stretch of `frames` frames has been done."""
    on_progress(frames * share)


def _denoise_stretch(
    read: Read,
    frames: range,
    survey: Survey,
    options: SeriesOptions,
    on_sample: Callable[[Survey, Tensor], None] | None,
    on_progress: Callable[[float], None],
) -> Iterator[Tensor]:
    """Denoise one stretch tile by tile, and yield the result for each of its `frames`.

    `on_progress` is called with the fraction of the stretch that each tile completes.
    """
    with SpooledTemporaryFile(options.in_memory, dir=options.scratch) as file:
        height, width = survey.frames.mean.shape
        layers, margin = 1 + options.uncertainty, _TILE_MARGINS[options.network]
        store = TileStore(file, (height, width), survey.shifts, layers, margin)
        for place, number in enumerate(frames):
            store.put_frame(place, survey.frames(number))
        for _ in _denoise_tiles(store, survey, options):
            on_progress(1 / len(store.tiles))
        if on_sample:
            on_sample(survey, _sample_of(store, survey))
        copies = survey.frames.copies
        # This frees memory, because a stack with many series holds a stretch of each at once.
        del survey
        for place, number in enumerate(frames):
            if number not in copies:
                result = store.take_frame(place)
                if result.sum().isnan():
                    result = _unchanged(read(number), options).where(result[0].isnan(), result)
            yield result.clone()


def _denoise_tiles(store: TileStore, survey: Survey, options: SeriesOptions) -> Iterator[None]:
    """Denoise each tile in `store` in place, with its intervals if asked, and yield after each.

    Most of the filter's operations are too small to share between cores, so each core takes a tile.
    """

    def denoise(tile: Tile) -> None:
        values, error = denoise_block(store.read_tile(tile), survey.settings)
        layers = [values]
        if options.uncertainty:
            error *= survey.settings.noise.variance(values)
            layers.append(error.sqrt_().mul_(_NINETY_PERCENT))
        store.put_result(tile, layers)

    cores = torch.get_num_threads()
    workers = min(cores, len(store.tiles), _MOST_WORKERS)
    if workers == 1:
        yield from map(denoise, store.tiles)
        return
    with torch_threads(cores // workers), ThreadPoolExecutor(workers) as pool:
        yield from pool.map(denoise, store.tiles)


def _sample_of(store: TileStore, survey: Survey) -> Tensor:
    """Read from `store` the denoised version of `survey.sample`, with its frames aligned alike."""
    frames = range(len(survey.sample))
    parts = [store.take_frame(number)[0][survey.window].clone() for number in frames]
    return registered(torch.stack(parts), survey.shifts)


def _unchanged(frame: Tensor, options: SeriesOptions) -> Tensor:
    """Return `frame` as its own result [layers, H, W], with an uncertainty of NaN if asked for."""
    layers = [frame, torch.full_like(frame, torch.nan)] if options.uncertainty else [frame]
    return torch.stack(layers)
