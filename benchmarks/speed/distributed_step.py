"""Time a training step on several processes against the same step on one.

`training.py` starts this script through torchrun.
"""

import sys

import torch
import torch.distributed as dist
from training_steps import BATCH, our_step, random_batch, ratio, seconds_of

from scotopic.options.process import keep_freed_memory

WARM_UP, ROUNDS = 2, 9


def main(model: str, device: str) -> None:
    dist.init_process_group("gloo" if device == "cpu" else "nccl")
    rank, size = dist.get_rank(), dist.get_world_size()
    if device == "cuda":
        torch.cuda.set_device(rank)
    own, shared = (our_step("sharpdro", model, device) for _ in range(2))
    shared._share_with(dist.group.WORLD)
    whole, part = random_batch(BATCH, device), random_batch(BATCH // size, device)
    arms = {
        "alone": lambda: rank or own(*whole),
        "apart": lambda: own(*part),
        "shared": lambda: shared(*part),
    }
    seconds: dict[str, list[float]] = {name: [] for name in arms}
    for _ in range(WARM_UP + ROUNDS):
        for name, step in arms.items():
            dist.barrier()
            seconds[name].append(seconds_of(lambda step=step: (step(), dist.barrier()), device, 1))
    alone, apart, together = (values[WARM_UP:] for values in seconds.values())
    if rank == 0:
        print(f"{size} ranks of one thread have {ratio(alone, together)} times one's throughput.")
        print(f"With no exchange at all, they would have {ratio(alone, apart)}.")
    dist.destroy_process_group()


if __name__ == "__main__":
    with keep_freed_memory():
        main(*sys.argv[1:])
