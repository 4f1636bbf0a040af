"""The names of the corruptions, and their severities."""

from scotopic.options.data import NONE
from scotopic.options.noise import NIGHT, SENSOR

SEVERITIES = 6  # 0 is the image as given.

# The 15 that the mean corruption error averages, in the paper's order, and the four it holds out.
STANDARD = (
    "gaussian_noise",
    "shot_noise",
    "impulse_noise",
    "defocus_blur",
    "glass_blur",
    "motion_blur",
    "zoom_blur",
    "snow",
    "frost",
    "fog",
    "brightness",
    "contrast",
    "elastic_transform",
    "pixelate",
    "jpeg_compression",
)
EXTRA = ("speckle_noise", "gaussian_blur", "spatter", "saturate")

# Names that stand for several.
SETS = {"standard": STANDARD, "all": (*STANDARD, *EXTRA)}

SINGLE_NAMES = (NIGHT, *STANDARD, *EXTRA, SENSOR)
CORRUPTION_NAMES = (*SINGLE_NAMES, *SETS, NONE)
