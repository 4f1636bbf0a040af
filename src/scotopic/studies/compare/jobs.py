"""Run jobs one after another in this process, or side by side in processes of their own."""

import json
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Generator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Final

import torch

from scotopic.api.evaluate import evaluate
from scotopic.api.train import train
from scotopic.data.datasets.layouts import Data, path_of
from scotopic.devices.device import compatible_gpus
from scotopic.errors import DivergenceError, InputError, TrainingError
from scotopic.evaluation.eval_set import FULL_TEST
from scotopic.options.checks import Options
from scotopic.reports.comparison_results import Status
from scotopic.runs.files import FORMAT
from scotopic.runs.folder import RESULTS
from scotopic.runs.legacy.reading import reading_as

FINISHED: Final = "finished"
DIVERGED: Final = "diverged"
FAILED: Final = "failed"


@dataclass(frozen=True)
class Job:
    """One training run of a comparison, followed by its evaluations on any extra test sets."""

    title: str
    folder: str
    options: Options
    tests: dict[str, Options]  # The options of `evaluate`, by the folder for its results.
    # For each folder, the version of the file format whose defaults apply to it.
    formats: dict[str, int] = field(default_factory=dict)

    @property
    def trained(self) -> bool:
        """Return whether training has finished, which the run's results file shows."""
        return Path(self.folder, RESULTS).exists()

    @property
    def done(self) -> bool:
        """Return whether the run has been trained, and evaluated on all of its extra test sets."""
        return self.trained and all(Path(folder, RESULTS).exists() for folder in self.tests)

    @property
    def takes_any_gpu(self) -> bool:
        """Return whether the job may run on any GPU: every device it names is `auto` or `cuda`."""
        named = (given.get("device") or "auto" for given in (self.options, *self.tests.values()))
        return all(device in ("auto", "cuda") for device in named)

    @property
    def log(self) -> Path:
        """Return the path of the job's log file, which lies beside its run folder."""
        return Path(f"{self.folder}.log")


@dataclass(frozen=True)
class Ending:
    """How a job ended: finished, diverged or failed, with the reason if it did not finish."""

    status: Status
    message: str = ""


def attempt(job: Job, data: Data, *, progress: bool) -> Ending:
    """Run the job's training and evaluations in this process, skipping those already done.

    Errors are not raised, but returned as a failed or diverged `Ending`. A user's code may be
    imported here, since the spec has already been checked for any that the user did not allow.
    """
    token = FULL_TEST.set(True)
    try:
        if not job.trained:
            with reading_as(job.formats.get(job.folder, FORMAT)):
                train(data, job.folder, resume=True, progress=progress, **job.options)
        for folder, test in job.tests.items():
            if not Path(folder, RESULTS).exists():
                given = {"data": data, "device": job.options.get("device"), **test}
                with reading_as(job.formats.get(folder, FORMAT)):
                    evaluate(job.folder, out=folder, overwrite=True, allow_code=True, **given)
    except DivergenceError as error:
        return Ending(DIVERGED, str(error).partition(" Lower ")[0])
    except (InputError, TrainingError, OSError) as error:
        return Ending(FAILED, str(error))
    except Exception as error:  # A user's method may raise anything.
        job.log.parent.mkdir(parents=True, exist_ok=True)
        job.log.write_text(traceback.format_exc(), encoding="utf-8")
        return Ending(FAILED, f"{type(error).__name__}: {error}. The traceback is in {job.log}.")
    finally:
        FULL_TEST.reset(token)
    return Ending(FINISHED)


def threads_each(at_once: int) -> int:
    """Return the number of CPU threads for each job, when `at_once` jobs run together."""
    return max(1, torch.get_num_threads() // at_once)


def side_by_side(
    jobs: Sequence[Job], data: Data, at_once: int
) -> Generator[tuple[Job, Ending], None, None]:
    """Run up to `at_once` jobs in parallel processes, and yield each with its outcome as it ends.

    Closing the generator early stops the running jobs, which can be resumed later.
    """
    waiting, running = list(jobs), list[tuple[Job, subprocess.Popen[str]]]()
    gpus = compatible_gpus() if any(job.takes_any_gpu for job in jobs) else []
    placed: dict[str, int | None] = {}  # By the job's folder.
    torch.cuda.empty_cache()  # Free the memory from the steps that this process timed.
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                job, busy = waiting.pop(0), [placed[other.folder] for other, _ in running]
                gpu = min(gpus, key=busy.count) if gpus and job.takes_any_gpu else None
                placed[job.folder] = gpu
                running.append((job, _start_worker(job, data, at_once, gpu)))
            ended = [(job, process) for job, process in running if process.poll() is not None]
            for job, process in ended:
                running.remove((job, process))
                yield job, _ending(job, process)
            time.sleep(0 if ended else 0.1)
    finally:
        for _, process in running:
            process.terminate()
        for _, process in running:
            process.communicate()


def _single_gpu_environment(gpu: int) -> dict[str, str]:
    """Return environment variables that make `gpu` the only device that a process sees.

    The run's config can then say plain `cuda`. The variables number the GPUs of the whole machine,
    whereas `gpu` counts among those that this process sees.
    """
    by_hip = torch.version.hip and "HIP_VISIBLE_DEVICES" in os.environ
    name = "HIP_VISIBLE_DEVICES" if by_hip else "CUDA_VISIBLE_DEVICES"
    return {name: os.environ[name].split(",")[gpu].strip() if name in os.environ else str(gpu)}


def _start_worker(job: Job, data: Data, at_once: int, gpu: int | None) -> subprocess.Popen[str]:
    """Start a worker process for `job`, on `gpu` if that is given, and return the process."""
    job.log.parent.mkdir(parents=True, exist_ok=True)
    path = os.pathsep.join(filter(None, sys.path))  # Where a user's method was found.
    environment = os.environ | {"OMP_NUM_THREADS": str(threads_each(at_once)), "PYTHONPATH": path}
    if gpu is not None:
        environment |= _single_gpu_environment(gpu)
    with job.log.open("a", encoding="utf-8") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=environment,
            text=True,
        )
    print(json.dumps([asdict(job), str(path_of(data))]), file=process.stdin, flush=True)
    return process


def _ending(job: Job, process: subprocess.Popen[str]) -> Ending:
    """Read the outcome of a worker `process` that has exited."""
    answer, _ = process.communicate()
    if process.returncode == 0 and answer:
        return Ending(**json.loads(answer))
    hint = " If memory ran out, lower --jobs." if process.returncode < 0 else ""
    return Ending(
        FAILED, f"Its process ended with status {process.returncode}: see {job.log}.{hint}"
    )
