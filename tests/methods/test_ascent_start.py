import pytest
import torch

from scotopic import InputError
from scotopic.methods import SAM

from helpers import Rig, assert_identical, batch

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
