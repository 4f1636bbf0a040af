"""Fine-tune with fastai on a night dataset, for a given amount of processor time.

    python benchmarks/night/fastai_baseline.py objects NIGHT --seconds 351

This needs `fastai`. Set OMP_NUM_THREADS=1 to measure one core. Each setting gets the whole time
with the first seed. The best setting on the validation images and tune_night then runs the other
seeds. This choice favours fastai, because `scotopic train` does not see tune_night.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import torch
from fastai.vision import all as fast
from night_results import RESULTS, add_row, rows_of

NETWORKS = {"ResNet-18": "resnet18.a1_in1k", "DINOv2": "vit_small_patch14_dinov2.lvd142m"}
# The network, the images' side, `fine_tune`'s rate and `max_lighting`. fastai has 0.002 and 0.2.
Setting = tuple[str, int, float, float]
SETTINGS = [
    ("ResNet-18", 160, 0.015, 0.6),
    ("DINOv2", 112, 0.001, 0.6),
    ("ResNet-18", 160, 0.002, 0.2),
    ("DINOv2", 112, 0.0002, 0.6),
    ("DINOv2", 112, 0.004, 0.6),
]
SEEDS = [0, 1, 2]


class Timed(fast.Callback):
    """A callback that advances the schedule by processor time, and stops when it is used up."""

    order = fast.ParamScheduler.order - 1

    def __init__(self, seconds: float) -> None:
        self.seconds, self.started = seconds, time.process_time()

    def before_batch(self) -> None:
        self.learn.pct_train = (time.process_time() - self.started) / self.seconds
        if self.learn.pct_train >= 1:
            raise fast.CancelFitException


def scores(root: Path, setting: Setting, seed: int, seconds: float) -> Any:
    network, size, rate, lighting = setting
    fast.set_seed(seed)
    data = fast.ImageDataLoaders.from_folder(
        root / "train",
        valid_pct=0.1,
        seed=seed,
        bs=32,
        num_workers=0,
        item_tfms=fast.Resize(size),
        batch_tfms=fast.aug_transforms(max_lighting=lighting),
    )
    sized = {"img_size": size} if network == "DINOv2" else {}
    learner = fast.vision_learner(data, NETWORKS[network], metrics=fast.accuracy, **sized)
    learner.model.to(memory_format=torch.channels_last)
    if torch.cpu._is_avx512_bf16_supported():  # As our runs do. fastai's own is for CUDA alone.
        learner.add_cb(_InBfloat16())
    # The two stages of `fine_tune`, without validation: the head alone, and then all.
    with learner.no_bar(), learner.no_logging(), learner.added_cbs(_Unvalidated()):
        learner.fit_one_cycle(99, slice(rate), pct_start=0.99, cbs=Timed(seconds / 5))
        learner.unfreeze()
        rates = slice(rate / 200, rate / 2)
        learner.fit_one_cycle(99, rates, pct_start=0.3, div=5, cbs=Timed(seconds * 4 / 5))
    folders = {"tune_night": "tune_night", "day": "test_day", "night": "test_night"}
    loaders = {"val": data.valid} | {
        name: data.test_dl(fast.get_image_files(root / folder), with_labels=True)
        for name, folder in folders.items()
    }
    with learner.no_bar(), learner.no_logging():
        return {name: float(learner.validate(dl=loader)[1]) for name, loader in loaders.items()}


class _InBfloat16(fast.Callback):
    order = Timed.order + 1  # An autocast that is never left goes on using stale weights.

    def before_batch(self) -> None:
        self.autocast = torch.autocast("cpu", torch.bfloat16)
        self.autocast.__enter__()

    def after_pred(self) -> None:
        self.autocast.__exit__(None, None, None)
        self.learn.pred = self.pred.float()


class _Unvalidated(fast.Callback):
    def before_validate(self) -> None:
        raise fast.CancelValidException


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set")
    parser.add_argument("night", type=Path)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--results", type=Path, default=RESULTS)
    given = parser.parse_args()

    def run(setting: Setting, seed: int) -> dict[str, Any]:
        arm = "{}, {} px, rate {}, lighting {}".format(*setting)
        key = {"study": "fastai", "set": given.set, "arm": arm, "seed": seed}
        if not rows_of(given.results, **key):
            row = scores(given.night / given.set, setting, seed, given.seconds)
            add_row(given.results, key | row | {"seconds": round(given.seconds)})
        return rows_of(given.results, **key)[0]

    tried = {setting: run(setting, SEEDS[0]) for setting in SETTINGS}
    best = max(tried, key=lambda setting: tried[setting]["val"] + tried[setting]["tune_night"])
    for seed in SEEDS[1:]:
        run(best, seed)


if __name__ == "__main__":
    main()
