"""Time a few steps of several runs, to say how long each would take."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from statistics import median

import torch

from scotopic.errors import DivergenceError, InputError
from scotopic.methods.erm import ERM
from scotopic.methods.staged import Staged
from scotopic.options.train import TrainOptions
from scotopic.training.distributed.cluster import Cluster
from scotopic.training.learner import Learner
from scotopic.training.loop import method_for
from scotopic.training.workload import Workload

_BATCHES, _BATCHES_TO_TIME = 3, 39
_LEAST_ROUNDS, _MOST_ROUNDS = 3, 40


class Rehearsal:
    """A throwaway model, and a few batches to step it on."""

    def __init__(self, options: TrainOptions, workload: Workload) -> None:
        self.seconds: list[float] = []
        self.problem, self.features_seconds = "", 0.0
        self._steps, self._device = workload.steps_per_epoch, options.device
        calm = replace(options, lr=1e-9)  # Whether it diverges is for the real run to find.
        with self._noting_problems():
            method = method_for(options, workload)
            method = ERM() if isinstance(method, Staged) else method
            self._learner = Learner(calm, workload, method, Cluster())
        if self.problem:
            return
        started = time.perf_counter()
        self._batches = list(islice(workload.batches(1), _BATCHES))
        if workload.precomputes:
            self.features_seconds = time.perf_counter() - started
        started = time.perf_counter()  # Batches are made several at a time.
        made = sum(1 for _ in islice(workload.batches(1), _BATCHES_TO_TIME))
        self._making = (time.perf_counter() - started) / made
        self.time_a_step()
        self.seconds.clear()  # The first pays for allocation and for choosing kernels.

    def time_a_step(self) -> None:
        if self.problem:
            return
        batch, started = self._batches[len(self.seconds) % len(self._batches)], time.perf_counter()
        with self._noting_problems(), suppress(DivergenceError):  # A skipped step takes as long.
            self._learner.train_epoch([batch], 1, 1, 1)
        self.seconds.append(time.perf_counter() - started)

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # A user's method may raise anything.
            self.problem = f"{type(error).__name__}: {error}"

    def epoch_seconds(self) -> float:
        return self._steps * (median(self.seconds) + self._making)

    @torch.no_grad()
    def scoring_seconds(self) -> float:
        """For one image."""
        images, started = self._batches[0].views[0], time.perf_counter()
        self._learner.model.eval()(images.to(self._device)).cpu()
        return (time.perf_counter() - started) / len(images)


def rehearse(runs: Sequence[Rehearsal], seconds_each: float) -> None:
    """They take turns, so that a drift in the machine's speed affects all alike."""
    for turn in range(_MOST_ROUNDS):
        spent = sum(sum(run.seconds) for run in runs)
        if turn >= _LEAST_ROUNDS and spent > seconds_each * len(runs):
            return
        for run in runs:
            run.time_a_step()
