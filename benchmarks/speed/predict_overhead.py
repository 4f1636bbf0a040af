"""Measure the processor time of each way to predict, as a ratio to the work that it cannot avoid.

    OMP_NUM_THREADS=1 python benchmarks/speed/predict_overhead.py --out runs/overhead [--only video]

Two models are trained briefly on generated pictures, since their accuracy does not matter. They
stay in `--out` with the inputs and the results, so a stopped run goes on where it was. To measure
another checkout on the same files, put its `src` on PYTHONPATH and give another `--name`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import av
import numpy as np
import onnxruntime
import torch
from PIL import Image

import scotopic
from scotopic.data.pixels.arrays import Pixels

Work = Callable[[], object]
Case = tuple[str, Work, Work]  # A title, scotopic's way, and the bare work.

MODELS = {"small": 32, "resnet18": 224}  # With the side of the input.
FULL_HD, PHOTOGRAPH = (1920, 1080), (6000, 4000)
VIDEOS = {(640, 360): 20, FULL_HD: 8}  # With the length in seconds.
FRAME_RATE = 25
SECONDS_PER_TURN = 0.1


def scene(size: tuple[int, int], seed: int = 0) -> Pixels:
    """Generate smooth shapes with a little noise, as uint8 [H, W, 3]. `size` is (W, H)."""
    rng = np.random.default_rng(seed)
    shapes = Image.fromarray(rng.integers(0, 240, (9, 12, 3), np.uint8)).resize(size)
    return np.asarray(shapes) + rng.integers(0, 8, (size[1], size[0], 3), np.uint8)


def prepare_model(name: str, out: Path) -> tuple[Path, Path]:
    """Train and export a calibrated model, unless `out` has it. Return the run and the file."""
    run, exported, side = out / name, out / f"{name}.onnx", MODELS[name]
    if not exported.exists():
        images = np.stack([scene((side, side), seed) for seed in range(120)])
        data = images, np.arange(len(images)) % 4
        options = (
            {"model": name} if name == "small" else {"model": f"timm:{name}", "weights": "none"}
        )
        options |= {"epochs": 1, "method": "erm", "exposure": "local", "flip": False}
        scotopic.train(data, run, overwrite=True, progress=False, calibrate=True, **options)
        scotopic.export(run, exported)
    return run, exported


def prepare_video(size: tuple[int, int], out: Path) -> Path:
    """Write an H.264 video of a panning camera, unless `out` has it."""
    path, unfinished = out / f"{size[1]}p.mp4", out / "unfinished.mp4"
    if not path.exists():
        picture = scene(size)
        with av.open(unfinished, "w") as container:
            stream = container.add_stream("libx264", FRAME_RATE, {"preset": "veryfast"})
            stream.width, stream.height = size
            for index in range(VIDEOS[size] * FRAME_RATE):
                frame = av.VideoFrame.from_ndarray(np.roll(picture, 2 * index, 1), "rgb24")
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        unfinished.rename(path)
    return path


def bare_model(path: Path) -> Callable[[Pixels], object]:
    """Return the least code that runs a run's module or an ONNX file on a frame [H, W, 3]."""

    def as_input(frame: Pixels) -> Pixels:
        images = frame.transpose(2, 0, 1)[None].astype(np.float32, order="C")
        return images / np.float32(255) if frame.dtype == np.uint8 else images

    if path.is_dir():
        module = torch.no_grad()(scotopic.load(path))
        return lambda frame: module(torch.from_numpy(as_input(frame)))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda frame: session.run(None, {"images": as_input(frame)})


def model_cases(path: Path, side: int, out: Path) -> Iterator[Case]:
    """Yield the frames, the photograph and the videos for one run or exported file."""
    predictor, bare, own = scotopic.Predictor(path), bare_model(path), scene((side, side))
    for frame in (own, scene(FULL_HD)):
        title = f"frame of {frame.shape[1]}×{frame.shape[0]}"
        yield title, partial(predictor, frame), partial(bare, frame)
    floats = scene(FULL_HD) / np.float32(255)
    yield "float frame of 1920×1080", partial(predictor, floats), partial(bare, floats)

    photograph = Image.fromarray(scene(PHOTOGRAPH))

    def resize_and_run() -> None:
        bare(np.asarray(photograph.resize((side, side), Image.Resampling.BILINEAR)))

    yield "PIL photograph of 24 megapixels", partial(predictor, photograph), resize_and_run

    def label(video: Path) -> None:
        os.utime(video)  # Otherwise its list of frames would be remembered from the last turn.
        list(predictor.stream(video))

    def decode_and_run(video: Path) -> None:
        with av.open(video) as container:
            for index, frame in enumerate(container.decode(video=0)):
                if index % FRAME_RATE == 0:
                    bare(frame.to_ndarray(format="rgb24"))

    for size in VIDEOS:
        video = prepare_video(size, out)
        yield f"video of {size[1]}p", partial(label, video), partial(decode_and_run, video)


def start_case(exported: Path, side: int, out: Path) -> Case:
    """Compare the command on one file with a process that only opens the ONNX file."""
    Image.fromarray(scene((side, side))).save(picture := out / "frame.png")
    command = ["-m", "scotopic", "predict", exported, picture, "--out", out, "--overwrite"]
    script = "import sys, PIL.Image, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"
    # As in an installed package, the first run leaves bytecode for the others.
    variables = {"PYTHONPYCACHEPREFIX": str(out / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    run = partial(subprocess.run, check=True, capture_output=True, env=os.environ | variables)
    ours, bare = (
        partial(run, [sys.executable, *arguments])
        for arguments in (command, ["-c", script, exported])
    )
    return "start of the command", ours, bare


def processor_seconds(work: Work, repeats: int = 1) -> float:
    """Return the mean processor time of `work`, with its threads and child processes."""
    start = time.process_time() + sum(os.times()[2:4])
    for _ in range(repeats):
        work()
    return (time.process_time() + sum(os.times()[2:4]) - start) / repeats


def compare(ours: Work, bare: Work, turns: int) -> dict[str, float]:
    """Time both in turns, so that they meet the same load. Return medians and quartiles."""
    arms = [(work, 1 + int(SECONDS_PER_TURN / processor_seconds(work))) for work in (ours, bare)]
    times = [[processor_seconds(*arm) for arm in arms] for _ in range(turns)]
    low, ratio, high = quantiles(first / second for first, second in times)
    seconds, bare_seconds = map(median, zip(*times, strict=True))
    return {"seconds": seconds, "bare": bare_seconds, "ratio": ratio, "low": low, "high": high}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--name", default="results", help="The name of the file of results.")
    parser.add_argument("--only", default="", help="Measure the cases whose title has this text.")
    parser.add_argument("--turns", type=int, default=7)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    file = given.out / f"{given.name}.json"
    results = json.loads(file.read_text()) if file.exists() else {}
    for name, side in MODELS.items():
        for path in prepare_model(name, given.out):
            cases = list(model_cases(path, side, given.out))
            if path.is_file():
                cases.append(start_case(path, side, given.out))
            for case, ours, bare in cases:
                if given.only not in (title := f"{path.name}, {case}"):
                    continue
                if title not in results:
                    results[title] = compare(ours, bare, given.turns)
                    file.write_text(json.dumps(results, indent=1))
                row = results[title]
                print(
                    f"{title:<48}{1000 * row['seconds']:9.2f} ms against {1000 * row['bare']:8.2f}:"
                    f" {row['ratio']:5.2f} ({row['low']:.2f}–{row['high']:.2f})",
                    flush=True,
                )


if __name__ == "__main__":
    main()
