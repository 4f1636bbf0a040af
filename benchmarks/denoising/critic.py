"""Test whether a critic helps a denoiser without pairs, given clean images of other scenes.

    python benchmarks/denoising/critic.py W2S

Half of the training scenes supply noisy images, and the other half supply clean images for the
critic. The score is the fitted PSNR on the noisy half, whose targets are not used in training.
"""

import sys
from pathlib import Path

import torch
from torch import Tensor

import scotopic
from scotopic.methods.losses import squared_error
from scotopic.tasks.restore.measures import fitted_psnr, spectrum
from scotopic.tasks.restore.planning import plan
from scotopic.training.optimizers import build_optimizer, rate_factor

WEIGHTS, SIDE = (0, 0.03, 0.3), 64


def matched_patches(clean: Tensor, targets: Tensor) -> Tensor:
    """Draw random clean patches, matched in mean and standard deviation to `targets`."""
    patches = clean.unfold(2, SIDE, 8).unfold(3, SIDE, 8)
    images, rows, columns = (torch.randint(patches.shape[n], (len(targets),)) for n in (0, 2, 3))
    drawn = patches[images, :, rows, columns]
    (std, mean), (wanted_std, wanted) = (
        torch.std_mean(batch, (2, 3), keepdim=True) for batch in (drawn, targets)
    )
    return (drawn - mean) / std * wanted_std + wanted


def train_denoiser(noisy: Tensor, clean: Tensor, weight: float) -> torch.nn.Module:
    torch.manual_seed(0)
    prepared = plan(noisy, {"noisy": True, "epochs": 1, "epoch_patches": 4000})
    options, workload = prepared.options, prepared.workload()
    model = workload.new_model(resuming=False)
    optimizer = build_optimizer(model, options)
    method = (
        scotopic.methods.Critic((1, SIDE, SIDE), critic_weight=weight)
        if weight
        else scotopic.methods.ERM()
    )
    own: list[Tensor] = []
    step = scotopic.Step(
        model,
        optimizer,
        method,
        loss=lambda outputs, _: squared_error(outputs, own[0]),
        clip=1.0,
        precision=options.precision,
    )
    for count, batch in enumerate(workload.batches(1)):
        optimizer.param_groups[0]["lr"] = options.lr * rate_factor(
            "cosine", count, workload.steps_per_epoch
        )
        own[:] = [batch.targets]
        step(batch.views[0], matched_patches(clean, batch.targets))
    return model.eval()


def main(root: Path) -> None:
    inputs, targets = (
        torch.stack(
            [scotopic.read_image(file) for file in sorted((root / "train" / side).iterdir())]
        ).chunk(2)
        for side in ("input", "target")
    )
    for weight in WEIGHTS:
        model = train_denoiser(inputs[0], targets[1], weight)
        with torch.no_grad():
            outputs = model(inputs[0])
        outputs *= targets[0].std((2, 3), keepdim=True) / outputs.std((2, 3), keepdim=True)
        gap = (spectrum(outputs) - spectrum(targets[0])).abs().mean()
        print(
            f"weight {weight}: {fitted_psnr(outputs, targets[0]).mean():.2f} dB, "
            f"spectrum gap {gap:.1f} dB"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
