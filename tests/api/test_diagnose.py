"""Tests of `scotopic.diagnose` on the user's own modules and loaders."""

import copy
import json

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import prune
from torch.utils.data import DataLoader, TensorDataset

import scotopic

from helpers import assert_identical, batch, network

QUICK = {"measures": ["sharpness"]}


def loader(count=12, **options):
    return DataLoader(TensorDataset(*batch(count)), batch_size=5, **options)


def squared_error(outputs, targets):
    return (outputs - targets).square().flatten(1).mean(1)


class Awkward(nn.Module):
    """A model that counts its calls, samples, reuses a layer, and has frozen and unused parts."""

    def __init__(self):
        super().__init__()
        self.body, self.idle = network(batch_norm=True, dropout=0.5), nn.Linear(2, 2).double()
        self.again = self.shared = nn.Linear(3, 3).double()
        self.tied = nn.Linear(3, 3).double()
        self.tied.weight = self.shared.weight
        self.body[0].requires_grad_(False)
        self.body[4].eval()
        self.register_buffer("calls", torch.tensor(0))
        self.fails_after = float("inf")

    def forward(self, images):
        self.calls += 1
        self.derived = self.shared.weight.detach() + torch.rand(1)
        if self.calls > self.fails_after:
            raise KeyboardInterrupt
        return self.tied(self.again(self.shared(self.body(images.relu_()))))


@pytest.mark.parametrize("interrupted", [False, True])
def test_the_model_the_data_and_the_random_numbers_are_left_as_they_were(interrupted):
    model, data = Awkward(), batch(4)[:2]
    model(data[0].clone()).sum().backward()

    def state():
        tensors = [*model.named_parameters(remove_duplicate=False), *model.named_buffers()]
        flags = [(id(tensor), tensor.requires_grad) for _, tensor in tensors]
        values = [
            model.state_dict(),
            model.derived,
            [weight.grad for weight in model.parameters()],
            data,
        ]
        modes = [module.training for module in model.modules()]
        return copy.deepcopy([flags, values, modes, torch.get_rng_state()])

    before = state()
    if interrupted:
        model.fails_after = 20
        with pytest.raises(KeyboardInterrupt):
            scotopic.diagnose(model, data)
    else:
        scotopic.diagnose(model, data)
    assert_identical(state(), before)


def test_shared_weights_have_one_gradient_and_frozen_ones_none():
    model, (images, labels, _) = Awkward().eval(), batch(4)
    (measured,) = scotopic.diagnose(model, (images, labels), measures=["norms"])["models"]
    F.cross_entropy(model(images), labels).backward()
    gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
    expected = nn.utils.get_total_norm(gradients).item()
    assert measured["groups"]["all"]["norms"]["gradient"]["value"] == pytest.approx(expected)


def test_the_loss_is_that_of_evaluation_mode_whatever_the_callers_modes():
    model, (images, labels, groups) = network(batch_norm=True, dropout=0.5), batch(12)
    with torch.inference_mode():
        diagnosis = scotopic.diagnose(model.requires_grad_(False), loader(shuffle=True), **QUICK)
    losses = F.cross_entropy(model.eval()(images), labels, reduction="none")
    for name, group in diagnosis["models"][0]["groups"].items():
        assert group["loss"]["value"] == pytest.approx(losses[groups == int(name)].mean())
        assert group["sharpness"][0]["value"] > 0


def test_datasets_tensors_wrappers_and_narrow_floats_give_the_same():
    model, data = network(), batch(12)
    expected = scotopic.diagnose(model, loader(), **QUICK)
    assert scotopic.diagnose(model, TensorDataset(*data), **QUICK) == expected
    assert scotopic.diagnose(nn.DataParallel(model), data, **QUICK) == expected
    narrow = scotopic.diagnose(model.bfloat16(), data, **QUICK)
    first, second = (
        result["models"][0]["groups"]["0"]["sharpness"][0] for result in (narrow, expected)
    )
    assert first == pytest.approx(second, rel=0.05)


def test_a_sorted_loader_is_sampled_throughout():
    inputs, labels = torch.randn(400, 2), torch.arange(400) // 200
    batches = zip(inputs.split(7), labels.split(7), strict=True)
    group = scotopic.diagnose(nn.Linear(2, 2), batches, images=40, **QUICK)["groups"]["all"]
    assert (group["count"], group["of"], len(set(group["examples"]))) == (40, 400, 40)
    assert 12 <= sum(place < 200 for place in group["examples"]) <= 28


def test_of_many_groups_the_largest_and_the_worst_are_kept():
    names = [*(f"g{n}" for n in range(11) for _ in range(2 + (n == 1))), "lonely"]
    inputs = torch.tensor([[float(name[1:])] for name in names[:-1]] + [[0.0]])
    model = nn.Linear(1, 1, bias=False)
    diagnosis = scotopic.diagnose(model, (inputs, 0 * inputs, names), loss=squared_error, **QUICK)
    assert set(diagnosis["groups"]) == {"g1", *(f"g{n}" for n in range(4, 11))}
    assert (diagnosis["reference"], diagnosis["models"][0]["worst_group"]) == ("g1", "g10")
    assert "lonely" in diagnosis["notes"][0]
    assert "Of 11 groups" in diagnosis["notes"][1]


def test_a_denoiser_gets_every_measure_that_needs_no_logits(tmp_path):
    clean = torch.rand(32, 1, 5, 5)
    data = clean + torch.randn_like(clean), clean
    diagnosis = scotopic.diagnose(nn.Conv2d(1, 1, 3, padding=1), data, tmp_path, loss=squared_error)
    (measured_model,) = diagnosis["models"]
    assert set(measured_model["groups"]["all"]) == {
        "loss",
        "sharpness",
        "hessian",
        "surface",
        "norms",
        "tail",
    }
    reasons = {entry["measure"]: entry["reason"] for entry in measured_model["left_out"]}
    assert list(reasons) == ["calibration", "ood", "capacity"]
    assert reasons["ood"] == "It needs logits [N, classes], and the model gives [N, 1, 5, 5]."
    assert reasons["ood"] in (tmp_path / "diagnosis.html").read_text("utf-8")
    assert json.loads((tmp_path / "diagnosis.json").read_text()) == diagnosis


def test_a_loss_that_overflows_nearby_is_left_out_and_the_rest_is_kept(tmp_path):
    model = nn.Linear(2, 1, bias=False)
    model.weight.data = torch.tensor([[40.0, 40.0]])
    options = {
        "loss": lambda outputs, _: outputs.where(outputs < 81, torch.inf)[:, 0],
        "radii": [50],
    }
    (measured_model,) = scotopic.diagnose(
        model, (torch.ones(2, 2), torch.ones(2)), tmp_path, **options
    )["models"]
    assert measured_model["left_out"][0]["measure"] == "sharpness"
    assert (
        None
        in measured_model["groups"]["all"]["surface"]["losses"][0]
        + measured_model["groups"]["all"]["surface"]["losses"][-1]
    )


IMAGES, LABELS, GROUPS = batch(6)


def ending_in(function):
    """Return a network whose outputs are passed through `function`."""
    model = network()
    model.register_forward_hook(lambda _, inputs, outputs: function(outputs))
    return model


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_a_scripted_layer_keeps_its_mode():
    model = nn.Sequential(network(), torch.jit.script(nn.Dropout()))
    scotopic.diagnose(model, (IMAGES, LABELS), **QUICK)
    assert all(module.training for module in model.modules())


def test_a_model_that_samples_in_evaluation_mode_gets_a_note():
    assert not scotopic.diagnose(network(), (IMAGES, LABELS), **QUICK)["notes"]
    (note,) = scotopic.diagnose(ending_in(F.dropout), (IMAGES, LABELS), **QUICK)["notes"]
    assert "from pass to pass" in note


def test_probabilities_are_not_calibrated_as_logits():
    def loss(outputs, labels):
        return F.nll_loss(outputs.log(), labels, reduction="none")

    model = ending_in(nn.Softmax(1))
    diagnosis = scotopic.diagnose(model, (IMAGES, LABELS), loss=loss, measures=["calibration"])
    assert "gives probabilities" in diagnosis["models"][0]["left_out"][0]["reason"]


def test_narrow_labels_give_the_same():
    model = network()
    expected = scotopic.diagnose(model, (IMAGES, LABELS), **QUICK)
    assert scotopic.diagnose(model, (IMAGES, LABELS.int()), **QUICK) == expected


def test_a_pruned_network_has_its_capacity_left_out():
    model = nn.Sequential(nn.Flatten(), nn.Linear(32, 4), nn.ReLU(), nn.Linear(4, 3))
    prune.l1_unstructured(model[1], "weight", 0.5)
    diagnosis = scotopic.diagnose(model, (IMAGES, LABELS), measures=["capacity"])
    assert "not one" in diagnosis["models"][0]["left_out"][0]["reason"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": None}, "needs a loader"),
        ({"data": "photos"}, "needs a loader"),
        ({"data": iter([])}, "used up"),
        ({"data": [{"image": IMAGES}]}, "gives a dict"),
        ({"data": [(IMAGES, LABELS.tolist())]}, "not tensors"),
        ({"data": (IMAGES, LABELS[:2])}, "lengths 6, 2"),
        ({"data": (IMAGES, LABELS, GROUPS / 2)}, "whole number or a name"),
        ({"data": [(IMAGES, LABELS), (IMAGES[..., :3], LABELS)]}, "one size"),
        ({"data": (IMAGES[:1], LABELS[:1])}, "two examples"),
        ({"data": (IMAGES[:, :1], LABELS)}, r"fails on inputs torch.float64 \[N, 1, 4, 4\]"),
        ({"data": (IMAGES, LABELS - 100)}, "classes 0 to 2"),
        ({"data": (IMAGES, LABELS.float())}, "Give loss="),
        ({"data": (IMAGES * torch.nan, LABELS)}, "NaN for 6 of 6"),
        ({"loss": F.cross_entropy}, "gives one number"),
        ({"loss": squared_error}, "The loss fails"),
        ({"loss": lambda outputs, labels: (outputs.argmax(1) != labels).float()}, "no gradient"),
        ({"model": ending_in(nn.Softmax(1))}, "gives probabilities"),
        ({"model": ending_in(torch.squeeze)}, "a batch of one"),
        ({"model": nn.Embedding(3, 3, sparse=True), "data": (LABELS, LABELS)}, "gradient fails"),
        ({"out": None, "overwrite": True}, "has no effect"),
        ({"model": nn.Flatten()}, "no weights"),
        ({"model": nn.LazyLinear(3)}, "unset ones"),
        ({"model": len}, "a run or an nn.Module"),
        ({"against": "run"}, "two runs or two modules"),
        ({"measures": ["hesian"]}, "Did you mean hessian"),
        ({"measures": []}, "at least 1"),
        ({"measures": ["tail"], "radii": [0.1]}, "--radii is for sharpness"),
        ({"radii": [0]}, "greater than 0"),
        ({"images": 1}, "--images cannot be 1"),
        ({"corruption": "fog"}, "corruption is not an option for a module"),
        ({"measures": ["tail"], "initial": network()}, "initial is for the capacity"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(change, message, tmp_path):
    arguments = {"model": network(), "data": (IMAGES, LABELS), "out": tmp_path / "out"} | change
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.diagnose(**arguments)
    assert not (tmp_path / "out").exists()
