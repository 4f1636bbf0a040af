import io
import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from scotopic.corruptions.sensor.camera import from_linear
from scotopic.corruptions.sensor.fit import estimate_noise
from scotopic.corruptions.sensor.line import Range, clipped_moments
from scotopic.errors import InputError


def scenes(count=8, channels=1, side=128):
    """Build smooth scenes from black to beyond white, with strong texture in the top third."""
    generator = torch.Generator().manual_seed(1)
    coarse = torch.rand(count, channels, 4, 4, generator=generator)
    light = F.interpolate(coarse, side, mode="bilinear", align_corners=True) ** 3 * 1.3
    texture = torch.rand(count, channels, side // 3, side, generator=generator)
    light[:, :, : side // 3] *= 0.5 + F.avg_pool2d(texture, 3, 1, 1)
    return light


def exposed(light, photons=300, read_noise=3, black=0.0, seed=0):
    """Simulate a sensor's frames of the scenes `light`, with shot noise and read noise."""
    rng = np.random.default_rng(seed)
    electrons = rng.poisson(photons * light.numpy()) + rng.normal(0, read_noise, light.shape)
    return torch.from_numpy(black + electrons / photons).float().clamp(0, 1)


def eight_bit_srgb(frames):
    return (from_linear(frames, "srgb") * 255).round() / 255


def through_jpeg(frames, quality):
    decoded = []
    for frame in (eight_bit_srgb(frames) * 255).round().byte():
        file = io.BytesIO()
        picture = Image.fromarray(frame.permute(1, 2, 0).squeeze(2).numpy())
        picture.save(file, "JPEG", quality=quality)
        decoded.append(torch.from_numpy(np.atleast_3d(np.array(Image.open(file)))) / 255)
    return torch.stack(decoded).permute(0, 3, 1, 2)


def assert_finds(estimate, gain=1 / 300, read_noise=3):
    assert estimate.problem is None
    assert estimate.gain == pytest.approx(gain, rel=0.06)
    assert estimate.read_noise == pytest.approx(read_noise, rel=0.1)


@pytest.mark.parametrize("photons", [40, 300, 2000])
def test_single_frames_give_gain_and_read_noise_despite_texture_and_clipping(photons):
    estimate = estimate_noise(exposed(scenes(24), photons))
    assert_finds(estimate, 1 / photons)
    assert estimate.encoding == "linear"
    line = estimate.gain * np.array(estimate.means) + estimate.intercept
    assert np.median(abs(estimate.variances / line - 1)) < 0.06


def test_heavily_clipped_read_noise_is_not_taken_for_gain():
    estimate = estimate_noise(exposed(scenes(16, 3), 20), encoding="linear")
    assert estimate.gain == pytest.approx(1 / 20, rel=0.1)


def test_no_gain_is_given_where_clipping_lets_two_lines_fit():
    frames = exposed(scenes(3, 3), 10, 2)
    assert "clipping hides" in estimate_noise(frames, encoding="linear").problem


def test_pairs_see_through_texture_that_looks_like_noise():
    light = scenes(16) * (0.5 + torch.rand(16, 1, 128, 128))
    assert_finds(estimate_noise(exposed(light), exposed(light, seed=1)))


def test_a_clean_picture_may_have_any_brightness():
    light = scenes(16, 4) * (0.5 + torch.rand(16, 4, 128, 128))
    clean = 0.1 + light * torch.linspace(0.1, 0.3, 16)[:, None, None, None]
    assert_finds(estimate_noise(exposed(light), clean=clean))


def test_srgb_frames_are_recognised():
    estimate = estimate_noise(eight_bit_srgb(exposed(scenes(channels=3))))
    assert_finds(estimate)
    assert estimate.sensor().encoding == "srgb"


def test_frames_may_differ_in_size_and_channels_and_be_grey_stored_as_colour():
    grey = exposed(scenes(side=101)).expand(-1, 3, -1, -1)
    frames = [*grey, *exposed(scenes(3, channels=5), seed=1), torch.rand(1, 5, 5)]
    assert_finds(estimate_noise(frames))


def test_borders_and_row_noise_are_not_taken_for_the_pixels_noise():
    frames = exposed(scenes(16), black=0.1) + 1 / 300 * torch.randn(16, 1, 128, 1)
    frames = F.pad(frames.clamp(0, 1), (16, 16, 16, 16), value=0.3)
    assert_finds(estimate_noise(frames, black_level=0.1))


def test_a_black_level_hides_read_noise_unless_it_is_given():
    frames = exposed(scenes(16), black=0.1)
    assert_finds(estimate_noise(frames, black_level=0.1))
    unaided = estimate_noise(frames, encoding="linear")
    assert unaided.read_noise is None
    assert unaided.black_level == pytest.approx(0.1 - 3**2 / 300, abs=0.005)
    assert "give the true black level" in str(unaided)
    assert unaided.sensor().read_noise == pytest.approx(0, abs=1e-6)


def test_bright_frames_give_a_gain_and_only_a_bound_on_read_noise():
    estimate = estimate_noise(exposed(0.1 + scenes(), 2000, 1), encoding="linear", black_level=0)
    assert estimate.gain == pytest.approx(1 / 2000, rel=0.06)
    assert estimate.read_noise is None
    assert "too small to measure" in str(estimate)
    assert estimate.sensor().read_noise <= 2


def test_frames_of_differing_gains_are_averaged_and_reported():
    frames = torch.cat([exposed(scenes(), photons, 0) for photons in (100, 200, 300)])
    estimate = estimate_noise(frames, encoding="linear")
    assert estimate.gain == pytest.approx((1 / 100 + 1 / 200 + 1 / 300) / 3, rel=0.15)
    assert "do not share one gain" in str(estimate)


def test_the_estimate_becomes_a_sensor_and_plain_values():
    frames = exposed(scenes())
    before = frames.clone()
    estimate = estimate_noise(frames)
    assert torch.equal(frames, before)
    sensor = estimate.sensor(stops=(2, 3, 4, 5, 6), read_noise=1)
    assert (sensor.gain, sensor.read_noise, sensor.stops[0]) == (estimate.gain, 1, 2)
    assert json.loads(json.dumps(estimate.to_dict(), allow_nan=False)) == estimate.to_dict()


@pytest.mark.parametrize("photons", [20, 5000])
def test_clipped_moments_agree_with_simulation(photons):
    levels = torch.tensor([0, 2 / photons, 0.5, 0.99], dtype=torch.float64)
    frames = exposed(levels[:, None].expand(-1, 200_000), photons)
    mean, variance = clipped_moments(levels.numpy(), 1 / photons, 0, 3 / photons, Range(0, 1, 0))
    assert mean.tolist() == pytest.approx(frames.mean(1).tolist(), rel=0.015)
    assert variance.tolist() == pytest.approx(frames.var(1).tolist(), rel=0.02)


UNFIT = {
    "none": (lambda: [], "too few or too small"),
    "tiny": (lambda: torch.rand(4, 3, 16, 16), "too few or too small"),
    "constant": (lambda: torch.full((2, 1, 128, 128), 0.5), "are flat"),
    "evenly lit": (lambda: exposed(torch.full((4, 1, 128, 128), 0.5)), "are flat"),
    "black": (lambda: torch.zeros(2, 1, 128, 128), "saturated"),
    "at white": (lambda: exposed(torch.ones(4, 1, 128, 128)), "saturated"),
    "overexposed": (lambda: exposed(1.1 + scenes()), "saturated"),
    "clean": (lambda: eight_bit_srgb(scenes().clamp(0, 1))[:, :, 48:], "no measurable noise"),
    "grey JPEG 50": (lambda: through_jpeg(exposed(scenes(), 100), 50), "compress"),
    "grey JPEG 95": (lambda: through_jpeg(exposed(scenes()), 95), "JPEG"),
    "cropped JPEG": (lambda: through_jpeg(exposed(scenes(), 100), 90)[..., 3:, 5:], "JPEG"),
    "colour JPEG 75": (lambda: through_jpeg(exposed(scenes(channels=3)), 75), "compress"),
    "colour JPEG 98": (lambda: through_jpeg(exposed(scenes(channels=3)), 98), "compress"),
    "resized": (lambda: F.interpolate(exposed(scenes()), 150, mode="bilinear"), "resized"),
}


@pytest.mark.parametrize("kind", UNFIT)
def test_unfit_frames_get_a_statement_and_no_number(kind):
    frames, reason = UNFIT[kind]
    estimate = estimate_noise(frames())
    assert reason in estimate.problem
    assert str(estimate) == estimate.problem
    assert not any(value for name, value in estimate.to_dict().items() if name != "problem")
    with pytest.raises(InputError, match=reason):
        estimate.sensor()


def test_noise_that_ignores_brightness_has_no_gain():
    frames = (0.2 + 0.4 * scenes() + 0.02 * torch.randn(8, 1, 128, 128)).clamp(0, 1)
    assert "grow with brightness" in estimate_noise(frames, encoding="linear").problem
    assert estimate_noise(frames).gain is None  # Nor is it mistaken for photon noise in sRGB.


def test_the_wrong_encoding_gets_a_statement():
    assert estimate_noise(exposed(scenes(16)), encoding="srgb").gain is None


def test_pairs_must_be_two_like_exposures():
    frames = exposed(scenes())
    assert "do not differ" in estimate_noise(frames, frames).problem
    assert "clean=" in estimate_noise(frames, scenes().clamp(0, 1)).problem


def test_arrays_and_tensors_of_any_precision_give_one_estimate():
    frames = exposed(scenes())
    alike = (frames.numpy(), frames.double(), frames.clone().requires_grad_())
    assert {estimate_noise(variant) for variant in alike} == {estimate_noise(frames)}
    assert estimate_noise(frames.bfloat16()) == estimate_noise(frames.bfloat16().float())


GOOD = torch.rand(2, 1, 16, 16)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"frames": GOOD[0]}, r"\[N, C, H, W\]"),
        ({"frames": GOOD.tolist()}, "as_tensor"),
        ({"frames": "frames/"}, "not a str"),
        ({"frames": [GOOD[0, 0]]}, "grey frame"),
        ({"frames": GOOD.byte()}, "white level"),
        ({"frames": GOOD * 255}, "0..1"),
        ({"frames": GOOD * torch.nan}, "NaN"),
        ({"frames": GOOD.permute(0, 2, 3, 1)}, "channels last"),
        ({"second": GOOD[:1]}, "one for each frame"),
        ({"clean": GOOD[..., :8]}, "pixel for pixel"),
        ({"second": GOOD, "clean": GOOD}, "Give one"),
        ({"encoding": "gamma"}, "srgb, linear"),
        ({"black_level": 64}, "less than 1"),
    ],
)
def test_bad_arguments_say_what_was_expected(arguments, message):
    with pytest.raises(InputError, match=message):
        estimate_noise(**{"frames": GOOD} | arguments)
