import pytest
import torch

import scotopic
from scotopic import InputError
from scotopic.methods import SAM
from scotopic.planning.resume import earlier_run
from scotopic.runs.checkpoint import read_checkpoint, write_checkpoint
from scotopic.runs.folder import CHECKPOINT
from scotopic.training.timing import TimingTrial

from helpers import QUICK, Rig, arrays, assert_identical, batch, plan

BATCHES = [batch(seed=seed) for seed in range(6)]
LATE = {"ascent_start": 0.1}  # Four of the rig's forty steps.
SHARP = ["sam", "asam", "sharpdro", "sharpdro-agnostic"]


@pytest.mark.parametrize("method", SHARP)
def test_it_has_no_perturbation_until_the_start_and_the_published_one_after(method):
    frozen_weights = {"eta": 0.0} if method == "sharpdro" else {}
    late = Rig(method, options=LATE | frozen_weights)
    switched = Rig(method, options={"rho": 0.0} | frozen_weights)
    torch.testing.assert_close(
        late.after(*BATCHES[:4])["model"], switched.after(*BATCHES[:4])["model"]
    )
    switched.step.method.rho = late.step.method.rho
    torch.testing.assert_close(
        late.after(*BATCHES[4:])["model"], switched.after(*BATCHES[4:])["model"]
    )


@pytest.mark.parametrize("method", SHARP)
def test_early_steps_take_one_pass(method):
    rig, passes = Rig(method, options=LATE), []
    rig.model.register_forward_hook(lambda *_: passes.append(1))
    rig.after(*BATCHES)
    assert len(passes) == 4 + 2 * 2


def test_the_count_of_steps_is_part_of_the_state():
    first, resumed = Rig("sam", options=LATE), Rig("sam", options=LATE)
    first.after(*BATCHES[:3])
    resumed.model.load_state_dict(first.model.state_dict())
    resumed.optimizer.load_state_dict(first.optimizer.state_dict())
    resumed.step.load_state_dict(first.step.state_dict())
    assert_identical(resumed.after(*BATCHES[3:]), Rig("sam", options=LATE).after(*BATCHES))


def test_it_needs_the_length_of_training():
    with pytest.raises(InputError, match="also needs steps"):
        SAM(ascent_start=0.5)


def test_a_timing_trial_counts_the_two_pass_steps_that_it_never_reaches():
    estimates = []
    for start in (0.0, 0.5):
        planned = plan(arrays(), {"method": "sam", "ascent_start": start, "mix": "poisson"})
        trial = TimingTrial(planned.options, planned.workload())
        trial.seconds = [1000.0]
        estimates.append(trial.epoch_seconds())
    assert estimates[1] / estimates[0] == pytest.approx(0.75, abs=0.01)


def test_a_checkpoint_from_before_the_option_fits_a_config_that_has_its_default(tmp_path):
    scotopic.train(arrays(), tmp_path, **QUICK | {"method": "sam"})
    state = read_checkpoint(tmp_path / CHECKPOINT)
    del state["options"]["ascent_start"]
    write_checkpoint(tmp_path / CHECKPOINT, state)
    assert earlier_run(tmp_path, ()).options["ascent_start"] == 0
