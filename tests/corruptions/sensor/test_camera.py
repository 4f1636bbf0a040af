import json
import tomllib

import numpy as np
import pytest
import tomli_w
import torch
from scipy import stats

from scotopic.corruptions.base import Corrupter
from scotopic.corruptions.sensor.camera import from_linear, sensor_corruption, to_linear
from scotopic.corruptions.streams import Streams
from scotopic.errors import InputError
from scotopic.options.sensor import SENSOR_OPTIONS, Sensor, photon_ladder

PHOTONS = (400, 200, 100, 50, 25)


def linear_sensor(**fields):
    return Sensor(**{"photons": PHOTONS, "encoding": "linear", "bits": 16} | fields)


def flat(value):
    return torch.full((50, 1, 40, 50), value)


def capture(sensor, images, severity, own=0, ids=None):
    """Apply `sensor` to `images` at `severity`, where they already have the severity `own`."""
    ids = torch.arange(len(images)) if ids is None else ids
    corrupter = Corrupter(sensor_corruption(sensor), "cifar")
    severities, current = torch.full_like(ids, severity), torch.full_like(ids, own)
    return corrupter(images, severities, Streams.of(ids, severity, own), current)


def poisson_p_value(electrons, rate):
    """Return the chi-square p-value of the counts `electrons` under Poisson(`rate`)."""
    assert (electrons - electrons.round()).abs().max() < 0.01
    law = stats.poisson(rate)
    edges = np.arange(law.ppf(1e-3), law.ppf(1 - 1e-3))
    observed = np.bincount(np.searchsorted(edges, electrons.round().flatten().numpy()))
    return stats.chisquare(observed, np.diff([0, *law.cdf(edges), 1]) * electrons.numel()).pvalue


@pytest.mark.parametrize("severity", [1, 5])
def test_without_read_noise_electrons_are_poisson(severity):
    photons = PHOTONS[severity - 1]
    frames = capture(linear_sensor(read_noise=0), flat(0.2), severity)
    assert poisson_p_value(frames * photons, 0.2 * photons) > 1e-4


def test_srgb_is_counted_in_linear_light():
    frames = capture(linear_sensor(read_noise=0, encoding="srgb"), flat(0.5), 3)
    assert poisson_p_value(to_linear(frames, "srgb") * 100, 21.404) > 1e-4


def test_the_srgb_curve_has_its_known_values_and_its_inverse():
    stored = torch.tensor([0, 10 / 255, 128 / 255, 1], dtype=torch.float64)
    light = to_linear(stored, "srgb")
    assert light.tolist() == pytest.approx([0, 0.00303527, 0.2158605, 1], rel=1e-5)
    assert from_linear(light, "srgb").tolist() == pytest.approx(stored.tolist())


def test_read_noise_and_dark_current_add_variance_but_no_brightness():
    frames = capture(linear_sensor(read_noise=3, dark_current=7, black_level=0.2), flat(0.4), 3)
    electrons = (frames - 0.2) / 0.8 * 100
    assert electrons.mean() == pytest.approx(25, abs=0.07)
    assert electrons.var() == pytest.approx(25 + 9 + 7, rel=0.015)


def test_row_noise_is_shared_along_a_row_and_by_the_channels():
    sensor = linear_sensor(read_noise=0, row_noise=2, black_level=0.25)
    electrons = (capture(sensor, torch.full((50, 2, 200, 4), 0.25), 3) - 0.25) / 0.75 * 100
    assert (electrons == electrons[:, :1, :, :1]).all()
    assert electrons.std() == pytest.approx(2, rel=0.03)


def test_values_are_quantised_and_saturate():
    frames = capture(linear_sensor(bits=4), torch.rand(8, 3, 32, 32), 5)
    assert frames.unique().tolist() == pytest.approx([code / 15 for code in range(16)])
    assert capture(Sensor(), flat(1.0).double(), 5).max() == 1


@pytest.mark.parametrize(("own", "severity"), [(1, 2), (2, 5)])
def test_degrading_gives_the_law_of_the_darker_severity(own, severity):
    sensor, photons = (
        linear_sensor(read_noise=0, dark_current=3, black_level=0.2),
        PHOTONS[severity - 1],
    )
    frames = capture(sensor, capture(sensor, flat(0.4), own), severity, own)
    assert poisson_p_value((frames - 0.2) / 0.8 * photons + 3, 0.25 * photons + 3) > 1e-4


@pytest.mark.parametrize("light", [0, 0.005, 0.3])
@pytest.mark.parametrize("read_noise", [1, 3])
@pytest.mark.parametrize("stops", [1, 3])
def test_real_frames_get_only_the_noise_that_they_lack(light, read_noise, stops):
    rng, shape, gain = np.random.default_rng(0), (50, 1, 40, 50), 0.5 / 400
    electrons = rng.poisson(400 * light, shape) + rng.normal(0, read_noise, shape)
    sensor = linear_sensor(photons=None, gain=gain, read_noise=read_noise, black_level=0.5)
    frames = capture(sensor, torch.from_numpy(0.5 + gain * electrons).float(), stops)
    photons = 400 / 2**stops
    electrons = (frames - 0.5) / 0.5 * photons
    assert electrons.mean() == pytest.approx(photons * light, abs=0.1)
    assert electrons.var() == pytest.approx(photons * light + read_noise**2, rel=0.02)


def test_degrading_keeps_row_noise_at_its_size_in_electrons():
    sensor = linear_sensor(read_noise=1, row_noise=2, black_level=0.25)
    frames = capture(sensor, capture(sensor, torch.full((50, 1, 100, 32), 0.25), 1), 2, own=1)
    rows = ((frames - 0.25) / 0.75 * 200).mean(3)
    assert rows.var() == pytest.approx(4 + 1 / 32, rel=0.06)


@pytest.mark.parametrize("sensor", [Sensor(row_noise=1), Sensor(gain=1e-3, dark_current=2)])
@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 17, 45), (5, 1, 1)])
def test_an_image_gets_the_same_noise_in_any_batch(sensor, shape):
    images, ids = torch.rand(6, *shape), torch.tensor([4, 1])
    together = capture(sensor, images, 3)
    assert (together.shape, together.dtype) == (images.shape, images.dtype)
    assert torch.equal(capture(sensor, images[ids], 3, ids=ids), together[ids])
    assert not torch.equal(capture(sensor, images[ids], 3), together[ids])


def test_stops_halve_the_frames_own_photons_on_every_ladder():
    sensor = Sensor(gain=0.001, black_level=0.2, stops=np.array([1, 2, 3, 4, 6]))
    assert photon_ladder(sensor) == pytest.approx((400, 200, 100, 50, 12.5))
    assert set(sensor_corruption(sensor).ladders.values()) == {photon_ladder(sensor)}


@pytest.mark.parametrize(
    "sensor", [Sensor(), Sensor(gain=0.002, bits=12), linear_sensor(row_noise=1)]
)
def test_a_sensor_survives_toml_and_json_with_its_defaults_written_in(sensor):
    stored = sensor.to_dict()
    assert len({"photons", "stops"} & set(stored)) == 1
    assert Sensor.from_dict(tomllib.loads(tomli_w.dumps(stored))) == sensor
    assert hash(Sensor.from_dict(json.loads(json.dumps(stored)))) == hash(sensor)


def test_every_field_has_a_description_for_its_flag():
    assert all(option.__metadata__[0].description for option in SENSOR_OPTIONS.values())


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"photons": 100}, "Give five numbers"),
        ({"photons": "54321"}, "Give five numbers"),
        ({"photons": [5, 4, 3, 2]}, "Give five numbers"),
        ({"photons": [5, 4, 3, 2, 0]}, "photons cannot be 0"),
        ({"photons": [1, 2, 3, 4, 5]}, "must fall"),
        ({"gain": 0.01, "stops": [1, 1, 2, 3, 4]}, "must rise"),
        ({"stops": [1, 2, 3, 4, 5]}, "unknown without their gain"),
        ({"gain": 0.001, "stops": [1, 2, 3, 4, 5], "photons": PHOTONS}, "Give one"),
        ({"gain": 0.01, "photons": PHOTONS}, "have only 100"),
        ({"gain": 0}, "gain cannot be 0"),
        ({"read_noise": float("nan")}, "noise cannot be nan"),
        ({"black_level": 64}, "less than 1"),
        ({"bits": 12.5}, "integer"),
        ({"encoding": "sRGB"}, "Did you mean srgb"),
        ({"readnoise": 2}, "Did you mean read_noise"),
        ("dim", "table of fields"),
    ],
)
def test_bad_fields_are_refused_with_a_remedy(fields, message):
    with pytest.raises(InputError, match=message):
        Sensor.from_dict(fields)
