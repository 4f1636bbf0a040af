"""The names of the corruptions, and their severities."""

from scotopic.options.data import NONE
from scotopic.options.noise import NIGHT, SENSOR

SEVERITIES = 6  # The levels 0 to 5, of which 0 is the unmodified image.

# ImageNet-C's 15 corruptions, over which the mean corruption error is averaged, in the order of its
# paper. `EXTRA` has the four that the paper holds out for validation.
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

# The values of --corruption that stand for several corruptions.
SETS = {"standard": STANDARD, "all": (*STANDARD, *EXTRA)}

SINGLE_NAMES = (NIGHT, *STANDARD, *EXTRA, SENSOR)
CORRUPTION_NAMES = (*SINGLE_NAMES, *SETS, NONE)
