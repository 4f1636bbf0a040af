"""Each method against its formulas, written out in plain autograd with none of our code."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.func import functional_call

from scotopic.methods import GroupDRO
from scotopic.methods.sharpdro_agnostic import example_weights

from helpers import Rig, batch, network, sgd


class Transcription:
    def __init__(self, model, rho, eta):
        self.model, self.optimizer, self.rho, self.eta = model, sgd(model), rho, eta
        self.theta = dict(model.named_parameters())
        self.omega = torch.full((4,), 0.25, dtype=torch.float64)

    def step(self, method, *examples):
        self.images, self.labels, self.groups = examples
        self.logits = self.model(self.images)
        self.losses = F.cross_entropy(self.logits, self.labels, reduction="none")
        gradient = getattr(self, method.replace("-", "_"))()
        for parameter, part in zip(self.theta.values(), gradient, strict=True):
            parameter.grad = part
        self.optimizer.step()

    def grad(self, objective):
        return torch.autograd.grad(objective, list(self.theta.values()), retain_graph=True)

    def by_group(self, losses):
        parts = [losses[self.groups == s] for s in range(4)]
        return torch.stack([part.mean() if len(part) else losses.new_zeros(()) for part in parts])

    def move_omega(self):
        self.omega = self.omega * torch.exp(self.eta * self.by_group(self.losses).detach())
        self.omega = self.omega / self.omega.sum()

    def perturbed(self):
        g1 = self.erm()
        norm = math.sqrt(sum((g**2).sum() for g in g1))
        pairs = zip(self.theta.items(), g1, strict=True)
        shifted = {name: value + self.rho * g / norm for (name, value), g in pairs}
        spare_buffers = {name: value.clone() for name, value in self.model.named_buffers()}
        logits = functional_call(self.model, shifted | spare_buffers, self.images)
        return logits, F.cross_entropy(logits, self.labels, reduction="none")

    def erm(self):
        return self.grad(self.losses.mean())

    def sam(self):
        return self.grad(self.perturbed()[1].mean())

    def groupdro(self):
        self.move_omega()
        return self.grad(self.omega @ self.by_group(self.losses))

    def sharpdro(self):
        self.move_omega()
        return self.grad(self.losses.mean() + self.omega @ self.by_group(self.perturbed()[1]))

    def sharpdro_agnostic(self):
        logits, losses = self.perturbed()
        scores = (self.logits.softmax(1).amax(1) - logits.softmax(1).amax(1)).detach()
        omega = (scores - scores.min()) / (scores - scores.min()).mean()
        return self.grad(self.losses.mean() + (omega * losses).mean())


@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("erm", {}),
        ("sam", {}),
        ("sam", {"rho": 0.5}),
        ("groupdro", {}),
        ("groupdro", {"eta": 1.0}),
        ("sharpdro", {}),
        ("sharpdro", {"rho": 0.5, "eta": 1.0}),
        ("sharpdro-agnostic", {}),
        ("sharpdro-agnostic", {"rho": 0.5}),
    ],
)
def test_each_of_three_steps_equals_the_transcription(method, options, batch_norm):
    rig = Rig(method, network(batch_norm=batch_norm), options=options)
    plain = Transcription(network(batch_norm=batch_norm), **{"rho": 0.05, "eta": 0.01} | options)
    for seed in range(3):
        loss = rig.step(*batch(seed=seed))
        plain.step(method, *batch(seed=seed))
        torch.testing.assert_close(loss, plain.losses.mean())
        torch.testing.assert_close(
            rig.state()["model"], plain.model.state_dict(), rtol=0, atol=1e-12
        )
        if rig.step.method.needs_groups:
            torch.testing.assert_close(rig.step.method.weights, plain.omega, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("eta", "risk"), [(0, 2), (0.01, 2 + math.tanh(0.01))])
def test_groupdros_risk_by_hand(eta, risk):
    losses, groups = torch.tensor([0.5, 3.0, 1.5]), torch.tensor([0, 1, 0])
    assert GroupDRO(groups=2, eta=eta).risk(losses, groups).item() == pytest.approx(risk, abs=1e-6)


def test_a_group_weight_that_underflows_can_recover():
    method = GroupDRO(groups=2, eta=1.0)
    method.ascend(torch.tensor([500.0, 0]))
    assert method.weights.tolist() == [1, 0]
    method.ascend(torch.tensor([0, 500.0]))
    assert method.weights.tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("scores", "weights"),
    [
        ([-0.1, 0.0, 0.4], [0, 0.5, 2.5]),
        ([-0.3, -0.1], [0, 2]),
        ([0.0, 0.0, 0.0], [1, 1, 1]),
        ([-0.2], [1]),
    ],
)
def test_agnostic_weights_by_hand(scores, weights):
    assert example_weights(torch.tensor(scores)).tolist() == pytest.approx(weights)
