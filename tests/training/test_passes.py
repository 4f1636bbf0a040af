"""The hard cases for the step's contract: a nonlinear risk, a second network, views and ranks.

The methods here are sketches. They show that the contract carries them with no change to the step.
"""

import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from scotopic import InputError
from scotopic.data.batch import Batch
from scotopic.methods import SharpDRO
from scotopic.methods.base import Method
from scotopic.methods.groups import group_means
from scotopic.methods.registry import METHODS

from helpers import Rig, assert_identical, batch, network, sgd


class REx(Method):
    needs_groups, groups = True, 3

    def gradient(self, passes):
        def risk(values):
            losses = group_means(values["loss"], passes.groups, self.groups)
            return losses.mean() + 10 * losses.var()

        return passes.risk(risk).gradient


class Consistency(Method):
    def measure(self, outputs, batch):
        return {"gap": (outputs[0] - outputs[1]).square().mean(1)}

    def gradient(self, passes):
        return passes.risk(lambda values: (values["loss"] + values["gap"]).mean()).gradient


class Critic(Method):
    def __init__(self):
        super().__init__()
        torch.manual_seed(2)
        self.critic = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1)).double()
        self.optimizer = torch.optim.Adam(self.critic.parameters(), 0.01, (0.5, 0.9), eps=1e-3)

    def get_extra_state(self):
        return self.optimizer.state_dict()["state"]

    def set_extra_state(self, state):
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})

    def train_critic(self, outputs, labels, total, add_up):
        real = F.one_hot(labels, 3).double()
        between = ((outputs + real) / 2).requires_grad_()
        (slope,) = torch.autograd.grad(self.critic(between).sum(), between, create_graph=True)
        penalty = (slope.norm(dim=1) - 1).square().sum()
        self.optimizer.zero_grad()
        (((self.critic(outputs) - self.critic(real)).sum() + 10 * penalty) / total).backward()
        add_up([parameter.grad for parameter in self.critic.parameters()])
        self.optimizer.step()

    def measure(self, outputs, batch):
        return {"critic": self.critic(outputs[0])[:, 0]}

    def gradient(self, passes):
        outputs, examples = passes.outputs()
        self.train_critic(outputs, examples.targets, len(passes.groups), passes.add_up)
        return passes.risk(lambda values: (values["loss"] - values["critic"]).mean()).gradient


def assert_descended(rig, model, objective):
    objective.backward()
    sgd(model).step()
    torch.testing.assert_close(rig.model.state_dict(), model.state_dict(), rtol=0, atol=1e-12)


@pytest.mark.parametrize("parts", [1, 4])
def test_a_variance_across_groups_has_its_exact_gradient(parts):
    rig, model, (images, labels, groups) = Rig(REx(), accumulate=parts), network(), batch()
    rig.step(images, labels, groups)
    losses = [F.cross_entropy(model(images[groups == s]), labels[groups == s]) for s in range(3)]
    assert_descended(rig, model, torch.stack(losses).mean() + 10 * torch.stack(losses).var())


@pytest.mark.parametrize("parts", [1, 4])
def test_a_risk_sees_each_view_and_the_examples_weights(parts):
    rig, model, (images, labels, _) = Rig(Consistency(), accumulate=parts), network(), batch()
    darker, weights = images / 2, torch.rand(32, dtype=torch.float64)
    rig.step._train(Batch((images, darker), labels, weights=weights))
    losses = weights * F.cross_entropy(model(images), labels, reduction="none")
    assert_descended(rig, model, losses.mean() + F.mse_loss(model(images), model(darker)))


@pytest.mark.parametrize("parts", [1, 4])
def test_a_critic_trains_in_turn_with_the_model_and_rolls_back_with_it(parts):
    rig, model, (images, labels, _) = Rig(Critic(), accumulate=parts), network(), batch()
    before = rig.state()
    assert_identical(rig.after((images * torch.nan, labels)), before)
    rig.step(images, labels)
    plain, logits = Critic(), model(images)
    plain.train_critic(logits.detach(), labels, 32, add_up=lambda _: None)
    assert_descended(rig, model, F.cross_entropy(logits, labels) - plain.critic(logits).mean())


def train_every_method(rank=None):
    """Take three steps of each method. In the second, only the last rank's batch has a NaN."""
    states = {}
    for name in [*METHODS, "variance", "sketch", "cheap"]:
        model = network()
        rig = Rig(
            {"variance": REx(), "sketch": Critic(), "cheap": SharpDRO(4, ascent_share=0.1)}.get(
                name, name
            ),
            model if rank is None else DistributedDataParallel(model),
            accumulate=1 if rank is None else 1 + rank,
        )
        for seed in range(3):
            images, labels, groups = batch(seed=seed)
            order = groups.argsort(stable=True)  # So that the ranks see different groups.
            images[order[-1]] *= torch.nan if seed == 1 else 1
            rows = order if rank is None else order.split([13, 19])[rank]
            rig.step(images[rows], labels[rows], groups[rows])
        states[name] = [model.state_dict(), rig.step.state_dict()]
    return states


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_ranks_equal_one_process_on_the_joined_batch(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath / "tests"), prepend=":")
    ranks = [subprocess.Popen([sys.executable, __file__, rank, tmp_path]) for rank in "01"]
    try:
        assert [rank.wait(180) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (torch.load(tmp_path / rank) for rank in "01")
    assert_identical(first, second)
    torch.testing.assert_close(first, train_every_method(), rtol=0, atol=1e-10)
    assert first["sharpdro"][1]["skipped"] == 1


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), sys.argv[2]
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.save(train_every_method(rank), f"{folder}/{rank}")
    with pytest.raises(InputError, match="outermost"):
        Rig("sam", nn.Sequential(DistributedDataParallel(network())))
    dist.destroy_process_group()
