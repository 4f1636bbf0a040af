import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import scotopic
from scotopic.models.exposure import Gain, LocalContrast, exposure_for

from helpers import QUICK, arrays, exporting


def test_local_contrast_is_the_formula_of_the_manual():
    image = np.random.default_rng(0).random((2, 20, 30))
    rows, columns = np.indices((20, 30))

    def around(values):
        means = np.empty((20, 30))
        for row, column in np.ndindex(20, 30):
            weights = np.exp(-(((rows - row) / 1.2) ** 2 + ((columns - column) / 1.8) ** 2) / 2)
            means[row, column] = np.average(values.mean(0), weights=weights)
        return means

    detail = image - around(image)
    contrast = np.sqrt(around(detail**2))
    actual = LocalContrast((20, 30))(torch.tensor(image)[None].float())[0]
    np.testing.assert_allclose(
        actual, detail / (contrast + 0.3 * contrast.mean() + 1e-3), atol=1e-4
    )


def test_a_gain_lifts_dark_images_up_to_sixteen_times_and_leaves_bright_ones():
    images = torch.tensor([0.6, 0.26, 0.05, 0.005]).view(4, 1, 1, 1).expand(4, 3, 2, 2)
    assert Gain()(images).mean((1, 2, 3)).tolist() == pytest.approx([0.6, 0.26, 0.26, 0.08])


def test_local_contrast_sees_through_a_shadow():
    images = torch.rand(4, 1, 48, 48)
    shaded = images * torch.linspace(0.05, 0.5, 48)
    seen = torch.stack([LocalContrast((48, 48))(batch).flatten() for batch in (images, shaded)])
    assert seen.corrcoef()[0, 1] > 0.95 > torch.stack([images, shaded]).flatten(1).corrcoef()[0, 1]


@given(
    kind=st.sampled_from(["gain", "local"]),
    value=st.sampled_from([0.0, 1e-7, 0.3, 1.0]),
    shape=st.tuples(st.integers(1, 5), st.integers(1, 20), st.integers(2, 20)),
)
def test_a_constant_frame_gives_finite_values_and_gradients(kind, value, shape):
    images = torch.full((2, *shape), value, requires_grad=True)
    exposed = exposure_for(kind, shape[1:])(images)
    exposed.sum().backward()
    assert exposed.abs().max() <= 1
    assert images.grad.isfinite().all()


@exporting
@pytest.mark.parametrize("options", [{"exposure": "gain"}, {"network_size": 8}])
def test_the_loaded_and_the_exported_model_both_have_it(options, tmp_path):
    import onnxruntime

    run = scotopic.train(arrays(), tmp_path / "run", **QUICK | {"epochs": 8}, **options)
    scotopic.export(run.folder, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    dark = torch.from_numpy(arrays()["x_test"]).movedim(3, 1) / 255 / 12
    logits = scotopic.load(run)(dark).detach()
    assert logits.argmax(1).tolist() == arrays()["y_test"].tolist()
    (exported,) = session.run(["logits"], {session.get_inputs()[0].name: dark.numpy()})
    np.testing.assert_allclose(exported, logits, atol=1e-3)


def test_the_logarithm_lifts_a_deep_shadow_that_local_contrast_leaves_flat():
    scene = 0.4 + 0.4 * torch.rand(1, 1, 48, 48)
    shadowed = scene * torch.tensor([0.03] * 24 + [1.0] * 24)
    kept = {}
    for kind in ("local", "log"):
        expose = exposure_for(kind, (48, 48))
        kept[kind] = expose(shadowed)[..., :12].std() / expose(scene)[..., :12].std()
    assert kept["local"] < 0.3 < 0.7 < kept["log"]
