"""Time a few training steps of several runs, to estimate how long each run would take."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from statistics import median

import torch

from scotopic.errors import DivergenceError, InputError
from scotopic.methods.erm import ERM
from scotopic.methods.specs import SPECS
from scotopic.methods.staged import Staged
from scotopic.options.train import TrainOptions
from scotopic.training.distributed.cluster import Cluster
from scotopic.training.learner import Learner
from scotopic.training.loop import method_for
from scotopic.training.workload import Workload

_BATCHES, _BATCHES_TO_TIME = 3, 39
_LEAST_ROUNDS, _MOST_ROUNDS = 3, 40


class TimingTrial:
    """A timing trial for one run: a throwaway model, and a few batches to train it on.

    `seconds` holds the measured step times. If building or stepping the model fails, `problem`
    describes the error.
    """

    def __init__(self, options: TrainOptions, workload: Workload) -> None:
        self.seconds: list[float] = []
        self.problem, self.features_seconds = "", 0.0
        self._steps, self._device = workload.steps_per_epoch, options.device
        options, self._cost_factor = _without_ascent_delay(options)
        tiny_rate = replace(options, lr=1e-9)  # Divergence is left for the real run to find.
        with self._recording_errors():
            method = method_for(options, workload)
            method = ERM() if isinstance(method, Staged) else method
            self._learner = Learner(tiny_rate, workload, method, Cluster())
        if self.problem:
            return
        started = time.perf_counter()
        self._batches = list(islice(workload.batches(1), _BATCHES))
        if workload.precomputes:
            self.features_seconds = time.perf_counter() - started
        started = time.perf_counter()  # Batches are made several at a time.
        count = sum(1 for _ in islice(workload.batches(1), _BATCHES_TO_TIME))
        self._batch_seconds = (time.perf_counter() - started) / count
        self.time_a_step()
        self.seconds.clear()  # The first step is slowed by allocation and by choosing kernels.

    def time_a_step(self) -> None:
        """Take one training step and add its duration to `seconds`, unless the trial has failed."""
        if self.problem:
            return
        batch, started = self._batches[len(self.seconds) % len(self._batches)], time.perf_counter()
        with self._recording_errors(), suppress(DivergenceError):  # A skipped step takes as long.
            self._learner.train_epoch([batch], 1, 1, 1)
        self.seconds.append(time.perf_counter() - started)

    @contextmanager
    def _recording_errors(self) -> Iterator[None]:
        """Catch any error in the block except InputError, and describe it in `problem`."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # A user's method may raise anything.
            self.problem = f"{type(error).__name__}: {error}"

    def epoch_seconds(self) -> float:
        """Estimate the time of one training epoch, including the preparation of its batches."""
        return self._steps * (self._cost_factor * median(self.seconds) + self._batch_seconds)

    @torch.no_grad()
    def scoring_seconds(self) -> float:
        """Measure the time per image of a forward pass in evaluation mode."""
        images, started = self._batches[0].views[0], time.perf_counter()
        self._learner.model.eval()(images.to(self._device)).cpu()
        return (time.perf_counter() - started) / len(images)


def _without_ascent_delay(options: TrainOptions) -> tuple[TrainOptions, float]:
    """Return options that perturb from the first step, and the real run's cost relative to them.

    A trial is so short that it would otherwise time only the cheap steps before --ascent-start.
    """
    delayed = options.method_options.get("ascent_start")
    if options.method not in SPECS or not delayed:
        return options, 1.0
    extra_pass = options.method_options.get("ascent_share", 1.0)
    undelayed = replace(options, method_options={**options.method_options, "ascent_start": 0.0})
    return undelayed, 1 - delayed * extra_pass / (1 + extra_pass)


def run_timing_trials(runs: Sequence[TimingTrial], seconds_each: float) -> None:
    """Time training steps of each of `runs`, for about `seconds_each` seconds per run.

    The runs take turns, so that a drift in the machine's speed affects them all equally.
    """
    for turn in range(_MOST_ROUNDS):
        spent = sum(sum(run.seconds) for run in runs)
        if turn >= _LEAST_ROUNDS and spent > seconds_each * len(runs):
            return
        for run in runs:
            run.time_a_step()
