"""Train the networks that refine the movie filter, and write their weights into the package.

    python scripts/train_movie_network.py

They see only simulated movies. Run this again after a change to the filter or to the features.
"""

from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import save_file
from simulated_movies import log_uniform, simulate
from torch import Tensor

from scotopic.devices.device import fast_precision
from scotopic.tasks.restore.movie.block import standardize
from scotopic.tasks.restore.movie.lowrank import PYRAMIDS, low_rank_filter
from scotopic.tasks.restore.movie.network import (
    MovieNetwork,
    NetworkSize,
    make_summaries,
    weights_file,
)
from scotopic.tasks.restore.movie.noise import MovieNoise
from scotopic.training.muon import Muon

MOVIES, SIDE, LENGTHS = 900, 48, (4, 16, 32, 48, 64, 100, 200, 400, 400, 500)
STEPS: dict[NetworkSize, int] = {"large": 12000, "small": 7000}
BATCH, CROP, RATE = 4, 32, 3e-3


class Example(NamedTuple):
    volumes: Tensor  # The features, the correction that they call for, and its weight in the loss.
    summaries: Tensor


def make_example(seed: int) -> Example:
    rng = np.random.default_rng(seed)
    photons = float(np.clip(rng.lognormal(0.7, 1.7), 0.08, 300))
    truth = photons * simulate(rng, rng.choice(LENGTHS), SIDE)
    read_noise = rng.choice([0, 1]) * log_uniform(rng, 0.2, 3) * photons**0.5
    noisy = rng.poisson(truth) + read_noise * rng.standard_normal(truth.shape)
    error = rng.lognormal(0, 0.04)  # Of the measured noise.
    least = (np.quantile(truth.mean(0), 0.05) + read_noise**2) / 4 + photons / 100
    noise = MovieNoise(error, error * read_noise**2, float(least))
    movie = standardize(torch.from_numpy(noisy).float(), noise)
    filtered = low_rank_filter(movie.changes, PYRAMIDS[seed % len(PYRAMIDS)])
    wanted = (torch.from_numpy(truth) - movie.background) / movie.deviation - filtered.estimate
    # Dividing by the filter's own error makes a decibel count the same in every movie.
    weight = (movie.deviation / movie.deviation.mean()).clamp_max(3)
    weight /= (weight * wanted.square()).mean() + 0.003
    volumes = torch.cat([movie.features(filtered), wanted[None], weight[None]]).bfloat16()
    # A short movie is padded with zeros, as it is when the network is applied.
    volumes = torch.nn.functional.pad(volumes, (0, 0, 0, 0, 0, max(0, CROP - len(truth))))
    return Example(volumes, make_summaries(movie.changes, filtered))


def draw_crop(examples: list[Example], rng: np.random.Generator) -> list[Tensor]:
    volumes, summaries = examples[rng.integers(len(examples))]
    first, top, left = rng.integers(np.array(volumes.shape[1:]) - CROP + 1)
    flipped = [axis for axis in (-2, -1) if rng.random() < 0.5]
    parts = (volumes[:, first : first + CROP], summaries)
    crops = [part[..., top : top + CROP, left : left + CROP].flip(flipped) for part in parts]
    return [crop.mT for crop in crops] if rng.random() < 0.5 else crops


def train(size: NetworkSize, examples: list[Example], steps: int) -> MovieNetwork:
    torch.manual_seed(0)
    rng, narrow = np.random.default_rng(0), fast_precision("cpu") == "bfloat16"
    network = MovieNetwork(size)
    for parameter in network.head.parameters():
        torch.nn.init.zeros_(parameter)
    optimizer, losses = Muon(network, RATE, 0.01, narrow=False), []
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = RATE * min((step + 1) / 50, 1 - step / steps)
        crops = [draw_crop(examples, rng) for _ in range(BATCH)]
        batch, summaries = map(torch.stack, zip(*crops, strict=True))
        features = batch[:, :-2] if narrow else batch[:, :-2].float()
        with torch.autocast("cpu", enabled=narrow):
            correction, log_error = network(features, summaries)
        error, weight = (correction - batch[:, -2]).square(), batch[:, -1]
        loss = (error * weight).mean()
        # This Gaussian log-likelihood is lowest where the expected error is the true mean one.
        surprise = (error.detach() * torch.exp(-log_error) + log_error) * (weight > 0)
        optimizer.zero_grad()
        (loss + 0.05 * surprise.mean()).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        losses.append(loss.item())
        if (step + 1) % 500 == 0:
            print(f"{size}, step {step + 1}: loss {np.mean(losses[-500:]):.3f}", flush=True)
    return network


if __name__ == "__main__":
    data = [make_example(seed) for seed in range(MOVIES)]
    for name, count in STEPS.items():
        save_file(train(name, data, count).state_dict(), weights_file(name))
