"""Score `scotopic denoise` and simple baselines on movies.

    python benchmarks/denoising/movies.py PROTOCOL... --data DATA --work DIR

The protocols are mouse, made-up, ghosts, cells, stem, bm4d and large. Each result is printed and
appended to results/denoise_movie.jsonl. `bm4d` needs the package of that name, whose licence does
not allow commercial use. `large` writes 8 GB into DIR, and should run alone on an idle machine.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from scipy import ndimage, signal
from synthetic_movies import best_blur, calcium, particles, psnr

import scotopic

Row = dict[str, Any]

RESULTS = Path(__file__).parents[1] / "results" / "denoise_movie.jsonl"
SEEDS = (10, 11, 12)  # No setting was chosen on these.
MADE_UP = {  # The arguments of `calcium`, and the read noise.
    "0.2 photons": ({"photons": 0.2}, 0),
    "2 photons": ({"photons": 2}, 0),
    "20 photons": ({"photons": 20}, 0),
    "2 photons, drift": ({"photons": 2, "drift": 8}, 0),
    "2 photons, drift, read noise": ({"photons": 2, "drift": 8}, 1),
    "2 photons, jitter": ({"photons": 2, "jitter": 1}, 0),
}


def run_command(source: Path, output: Path, *flags: str) -> Row:
    """Run `scotopic denoise`, and return its cost and its report's headline figures."""
    command = [sys.executable, "-m", "scotopic", "denoise", source, "--out", output, "--overwrite"]
    start = time.perf_counter()
    with subprocess.Popen([*command, *flags], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"Denoising {source} failed.")
    cost = {"seconds": time.perf_counter() - start, "cpu_seconds": usage.ru_utime + usage.ru_stime}
    cost["peak_gb"] = usage.ru_maxrss * 1024 / 1e9  # It is at least this process's own.
    return cost | reported(output)


def reported(output: Path) -> Row:
    (check,) = json.loads(output.with_suffix(".report.json").read_text())["checks"]
    typical, *others = check["survival"]
    kind = (typical["size"], typical["decay"], 0.5)
    (half,) = (row for row in others if (row["size"], row["decay"], row["strength"]) == kind)
    shares = {"reported_kept": typical["kept"], "reported_kept_at_half": half["kept"]}
    return shares | {"reported_ghosts": check["ghosts"]}


def mouse_scores(result: np.ndarray, data: Path, work: Path) -> Row:
    """Score `result` with the script that comes with the mouse recording."""
    np.save(work / "scored.npy", result)
    command = [sys.executable, data / "movies/score.py", work / "scored.npy"]
    line = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    decibels, kept, _, correlation = map(float, re.findall(r"[\d.]+", line))
    return {"psnr": decibels, "kept": kept / 100, "correlation": correlation}


def read_mouse(data: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the noisy mouse movie and its truth."""
    noisy, truth = (
        tifffile.imread(data / f"movies/mouse-{name}.tif").astype(np.float32)
        for name in ("2-photons", "recording")
    )
    return noisy, truth / 40


def plain_low_rank(movie: np.ndarray) -> np.ndarray:
    """Keep each 8×8 patch's components that stand out of noise, and Wiener-filter their traces."""
    mean = movie.mean(0)
    scale = np.sqrt(mean.clip(0.05))
    changes, length = (movie - mean) / scale, len(movie)
    noise = np.random.default_rng(0).standard_normal((length, 64))
    threshold = np.linalg.svd(ndimage.gaussian_filter1d(noise, 2, 0), compute_uv=False)[0]
    taper = np.outer(*[np.hanning(10)[1:-1]] * 2)
    total, weights = np.zeros_like(movie), np.zeros_like(mean)
    for top, left in product(*(range(0, side - 7, 2) for side in mean.shape)):
        rows, columns = slice(top, top + 8), slice(left, left + 8)
        patch = changes[:, rows, columns].reshape(length, 64)
        _, strengths, shapes = np.linalg.svd(ndimage.gaussian_filter1d(patch, 2, 0), False)
        shapes = shapes[strengths > 1.05 * threshold]
        weights[rows, columns] += taper
        if len(shapes):
            traces = patch @ shapes.T
            frequencies, power = signal.welch(traces, nperseg=48, detrend=False, axis=0)
            gains = (1 - 2.2 / power).clip(0).T  # White noise has a density of 2.
            gains = np.stack([np.interp(np.fft.rfftfreq(length), frequencies, g) for g in gains], 1)
            traces = np.fft.irfft(np.fft.rfft(traces, axis=0) * gains, length, axis=0)
            total[:, rows, columns] += taper * (traces @ shapes).reshape(length, 8, 8)
    return mean + scale * total / weights


def mouse(data: Path, work: Path) -> Iterator[Row]:
    noisy, truth = read_mouse(data)
    yield {"method": "input"} | mouse_scores(noisy, data, work)
    yield {"method": "blur"} | mouse_scores(best_blur(noisy, truth), data, work)
    start = time.process_time()
    result = plain_low_rank(noisy)
    seconds = time.process_time() - start
    yield {"method": "low rank", "cpu_seconds": seconds} | mouse_scores(result, data, work)
    source, output = data / "movies/mouse-2-photons.tif", work / "mouse.tif"
    for seed in range(3):
        row = run_command(source, output, "--uncertainty", "--seed", str(seed))
        result, width = map(tifffile.imread, (output, output.with_suffix(".uncertainty.tif")))
        row |= {"seed": seed, "coverage": float(np.mean(abs(result - truth) <= width))}
        yield {"method": "scotopic"} | row | mouse_scores(result, data, work)


def bm4d(data: Path, work: Path) -> Iterator[Row]:
    import bm4d

    noisy, _ = read_mouse(data)
    start = time.process_time()
    result = (bm4d.bm4d(2 * np.sqrt(noisy + 3 / 8), 1).clip(1.23) / 2) ** 2
    # The closed form of the unbiased inverse of Anscombe's transform (Mäkitalo and Foi, 2011).
    root = 2 * np.sqrt(result)
    result += 1.5**0.5 * (1 / 4 / root + 5 / 8 / root**3) - 11 / 8 / root**2 - 1 / 8
    yield {"cpu_seconds": time.process_time() - start} | mouse_scores(result, data, work)


def against_blur(noisy: np.ndarray, truth: np.ndarray, work: Path) -> tuple[np.ndarray, Row]:
    """Denoise `noisy`, and return the result with its scores and those of the best blur."""
    report = work / "array.report.html"
    result, width = scotopic.denoise(
        noisy, axes="TYX", uncertainty=True, report=report, overwrite=True
    )
    row = {"psnr": psnr(result, truth), "blur": psnr(best_blur(noisy, truth), truth)}
    row["coverage"] = float(np.mean(abs(result - truth) <= width))
    return result, row | reported(work / "array.tif")


def made_up(data: Path, work: Path) -> Iterator[Row]:
    for seed in SEEDS:
        for name, (arguments, read_noise) in MADE_UP.items():
            movie = calcium(**arguments, side=80, seed=seed)
            result, row = against_blur(movie.noisy(seed, read_noise), movie.truth, work)
            yield {"movie": name, "seed": seed, "kept": movie.kept(result)} | row
        truth = particles(2, seed=seed)
        noisy = np.random.default_rng(seed).poisson(truth).astype(np.float32)
        yield {"movie": "particles", "seed": seed} | against_blur(noisy, truth, work)[1]


def ghosts(data: Path, work: Path) -> Iterator[Row]:
    """Take a third of the cells out of the second half. Then shift the field by one pixel."""
    for seed in SEEDS:
        movie, rng = calcium(2, side=80, seed=seed), np.random.default_rng(seed)
        places = movie.footprints[::3].max(0) > 0.05
        truth, mean = movie.truth.copy(), movie.truth.mean(0)
        truth[250:, places] = np.median(mean)
        lost = (mean - truth[250])[places].clip(0)
        result = scotopic.denoise(rng.poisson(truth), axes="TYX")
        ghost = (result - truth)[250:, places].mean(0) @ lost / (lost @ lost)
        yield {"seed": seed, "ghost": float(ghost)}
    noisy, truth = read_mouse(data)
    for shift in (0, 1):
        window = np.s_[:, :, shift : shift + 63]
        result = scotopic.denoise(noisy[window], axes="TYX")[:, :, 1 - shift : 63 - shift]
        yield {"shift": shift, "psnr": psnr(result, truth[:, :, 1:63])}


def cells(data: Path, work: Path) -> Iterator[Row]:
    """Add photon noise to a real time series of moving cells."""
    stack = tifffile.imread(data / "stacks/cancer_cell_migration_crop.tif").astype(np.float32)
    for photons in (1, 4, 16):  # In the brightest pixel.
        truth = stack * photons / stack.max()
        noisy = np.random.default_rng(1).poisson(truth).astype(np.float32)
        yield {"photons": photons} | against_blur(noisy, truth, work)[1]


def stem(data: Path, work: Path) -> Iterator[Row]:
    """Score the middle of five electron micrographs against the mean of the other four."""
    frames = tifffile.imread(data / "movies/stem-five-frames.tif").astype(np.float32)
    inner = np.s_[64:-64, 64:-64]
    truth = tifffile.imread(data / "movies/stem-reference.tif")[inner]
    sigmas = product((0, 0.5, 0.7, 1), (1, 1.5, 2, 2.5))
    blurs = (ndimage.gaussian_filter(frames, (time, space, space)) for time, space in sigmas)
    yield {
        "input": psnr(frames[2][inner], truth),
        "blur": max(psnr(blurred[2][inner], truth) for blurred in blurs),
        "psnr": psnr(scotopic.denoise(frames, axes="TYX")[2][inner], truth),
    }


def large(data: Path, work: Path) -> Iterator[Row]:
    """Tile the mouse recording to 512×512×5,000, with fresh noise, and score 16 of the copies."""
    (_, truth), rng, length = read_mouse(data), np.random.default_rng(0), 5000
    source, output = work / "large.tif", work / "large-denoised.tif"
    if not source.exists():
        frames = (rng.poisson(np.tile(truth[n % 500], (8, 8))).astype("u2") for n in range(length))
        layout = {"shape": (length, 512, 512), "dtype": "u2", "metadata": {"axes": "TYX"}}
        tifffile.imwrite(source, frames, imagej=True, **layout)
    row = run_command(source, output)
    copies = tifffile.memmap(output, mode="r").reshape(10, 500, 8, 64, 8, 64)
    scores = [
        mouse_scores(copies[n % 10, :, n % 8, :, 3 * n // 2 % 8], data, work) for n in range(16)
    ]
    means = {key: float(np.mean([score[key] for score in scores])) for key in scores[0]}
    yield row | means | {"frames_a_second": length / row["seconds"]}


PROTOCOLS = {
    protocol.__name__.replace("_", "-"): protocol
    for protocol in (mouse, bm4d, made_up, ghosts, cells, stem, large)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("protocols", nargs="+", choices=PROTOCOLS)
    parser.add_argument("--data", type=Path, required=True, help="holds movies/ and stacks/")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the outputs")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    for name in given.protocols:
        for found in PROTOCOLS[name](given.data, given.work):
            rounded = {k: round(v, 4) if isinstance(v, float) else v for k, v in found.items()}
            text = json.dumps({"protocol": name} | rounded)
            print(text, flush=True)
            with RESULTS.open("a") as file:
                print(text, file=file)
