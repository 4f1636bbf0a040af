import pytest
import torch
import torch.nn.functional as F

from helpers import Rig, assert_identical, batch, network

CHEAP = {"ascent_share": 0.25, "rho": 0.3}


@pytest.mark.parametrize("parts", [1, 5, 32])
@pytest.mark.parametrize("method", ["sam", "sharpdro"])
def test_it_ascends_on_every_fourth_example_and_descends_on_all(method, parts):
    rig, model = Rig(method, options=CHEAP, accumulate=parts), network()
    images, labels, groups = batch()
    rig.step(images, labels, groups)
    parameters = list(model.parameters())
    slopes = torch.autograd.grad(F.cross_entropy(model(images[::4]), labels[::4]), parameters)
    norm = torch.cat([slope.flatten() for slope in slopes]).norm()
    for parameter, slope in zip(parameters, slopes, strict=True):
        parameter.data += 0.3 * slope / norm
    losses = F.cross_entropy(model(images), labels, reduction="none")
    means = torch.stack([*(losses[groups == s].mean() for s in range(3)), torch.tensor(0.0)])
    (losses.mean() + (method == "sharpdro") * means.sum() / 4).backward()
    for ours, theirs in zip(rig.model.parameters(), parameters, strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=0, atol=1e-12)
    if method == "sharpdro":
        torch.testing.assert_close(rig.step.method.weights, (0.01 * means.detach()).softmax(0))


@pytest.mark.parametrize("count", [1, 32])
def test_only_the_full_pass_moves_batch_norms_buffers(count):
    rig = Rig("asam", network(batch_norm=True), options=CHEAP | {"rho": 0})
    rig.step(*batch(count))
    plain = network(batch_norm=True)
    plain(batch(count)[0])
    assert_identical(dict(rig.model.named_buffers()), dict(plain.named_buffers()))


def test_nan_in_the_part_changes_nothing():
    rig, (images, labels, groups) = (
        Rig("sharpdro", network(batch_norm=True), options=CHEAP),
        batch(),
    )
    before = rig.after(batch(seed=1))
    images[0] = torch.nan
    assert_identical(rig.after((images, labels, groups)), before)
