"""Train CAREamics' N2V or N2V2 on W2S, and score it after given amounts of processor time.

    python benchmarks/denoising/careamics_baseline.py W2S --seconds 400 2000 [--n2v2]

This needs the `careamics` package, but not scotopic. `--hidden` is the percentage of masked pixels.
The network runs in bfloat16 with the channels-last layout, which was fastest on our machine. Each
line of output gives the fitted PSNR on the training and test images.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from careamics import CAREamist
from careamics.config import create_advanced_n2v_config
from lightning.pytorch import Callback, LightningModule, Trainer
from PIL import Image


def read(folder: Path) -> np.ndarray:
    return np.stack([np.asarray(Image.open(file), "f4") / 255 for file in sorted(folder.iterdir())])


def fitted_psnr(output: np.ndarray, target: np.ndarray) -> float:
    fitted = np.polyval(np.polyfit(output.ravel(), target.ravel(), 1), output)
    return float(-10 * np.log10(np.square(fitted - target).mean()))


class Scores(Callback):
    def __init__(self, root: Path, seconds: list[float], setting: dict[str, object]) -> None:
        self.root, self.due, self.setting = root, sorted(seconds), setting
        inputs = read(root / "train/input")
        self.mean, self.std = inputs.mean(), inputs.std()

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        module.model.to(memory_format=torch.channels_last)
        self.started = time.process_time()

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: object) -> None:
        if not self.due or (now := time.process_time()) - self.started < self.due[0]:
            return
        row = self.setting | {"seconds": self.due.pop(0), "steps": trainer.global_step}
        module.eval()
        for split in ("train", "test"):
            inputs, targets = (read(self.root / split / side) for side in ("input", "target"))
            images = torch.from_numpy((inputs - self.mean) / self.std)[:, None, None]
            outputs = [module.model(image)[0, 0].float().numpy() for image in images]
            row[split] = round(float(np.mean(list(map(fitted_psnr, outputs, targets)))), 2)
        module.train()
        print(json.dumps(row), flush=True)
        self.started += time.process_time() - now
        trainer.should_stop = not self.due


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--seconds", type=float, nargs="+", required=True)
    parser.add_argument("--n2v2", action="store_true")
    parser.add_argument("--hidden", type=float, default=0.2, help="Percent of the pixels.")
    parser.add_argument("--lr", type=float, default=1e-3)
    given = parser.parse_args()
    setting = {"n2v2": given.n2v2, "hidden": given.hidden, "lr": given.lr}
    config = create_advanced_n2v_config(
        "w2s",
        "array",
        "SYX",
        patch_size=(64, 64),
        batch_size=8,
        num_epochs=10_000,
        n_val_patches=32,
        use_n2v2=given.n2v2,
        masked_pixel_percentage=given.hidden,
        num_workers=0,
        trainer_params={"precision": "bf16-mixed", "enable_model_summary": False},
        optimizer_params={"lr": given.lr},
        seed=1,
    )
    with tempfile.TemporaryDirectory() as folder:
        scores = Scores(given.root, given.seconds, setting)
        careamist = CAREamist(
            config, work_dir=folder, callbacks=[scores], enable_progress_bar=False
        )
        careamist.train(train_data=read(given.root / "train/input"))


if __name__ == "__main__":
    main()
