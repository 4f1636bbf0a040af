"""The corruptions of Hendrycks and Dietterich (2019), indexed by name."""

from typing import Any

from scotopic.corruptions.base import Corruption
from scotopic.corruptions.blur import DEFOCUS_BLUR, GAUSSIAN_BLUR, MOTION_BLUR, ZOOM_BLUR
from scotopic.corruptions.colour import BRIGHTNESS, CONTRAST, SATURATE
from scotopic.corruptions.elastic import ELASTIC_TRANSFORM
from scotopic.corruptions.fog import FOG
from scotopic.corruptions.frost import FROST
from scotopic.corruptions.glass import GLASS_BLUR
from scotopic.corruptions.jpeg import JPEG_COMPRESSION
from scotopic.corruptions.noise import GAUSSIAN_NOISE, IMPULSE_NOISE, SHOT_NOISE, SPECKLE_NOISE
from scotopic.corruptions.pixelate import PIXELATE
from scotopic.corruptions.snow import SNOW
from scotopic.corruptions.spatter import SPATTER

CORRUPTIONS: dict[str, Corruption[Any]] = {
    "gaussian_noise": GAUSSIAN_NOISE,
    "shot_noise": SHOT_NOISE,
    "impulse_noise": IMPULSE_NOISE,
    "defocus_blur": DEFOCUS_BLUR,
    "glass_blur": GLASS_BLUR,
    "motion_blur": MOTION_BLUR,
    "zoom_blur": ZOOM_BLUR,
    "snow": SNOW,
    "frost": FROST,
    "fog": FOG,
    "brightness": BRIGHTNESS,
    "contrast": CONTRAST,
    "elastic_transform": ELASTIC_TRANSFORM,
    "pixelate": PIXELATE,
    "jpeg_compression": JPEG_COMPRESSION,
    "speckle_noise": SPECKLE_NOISE,
    "gaussian_blur": GAUSSIAN_BLUR,
    "spatter": SPATTER,
    "saturate": SATURATE,
}
