"""Choose the precision, and whether to compile."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from scotopic.models.factories import names_code
from scotopic.options.train import FLOAT32, TrainOptions
from scotopic.training.device import fast_precision

log = logging.getLogger(__name__)

_PIXELS_FOR_NARROW = 2**15  # In a batch. A smaller step is mostly overhead.
_STEPS_TO_COMPILE = 20_000


def with_fast_path(
    options: TrainOptions, given: Mapping[str, Any], examples: int, pixels: int
) -> TrainOptions:
    """For an epoch of `examples` with `pixels` each. A user's own model runs as it was written."""
    fastest, ours = fast_precision(options.device), not names_code(options.model)
    large = min(options.batch_size, examples) * pixels >= _PIXELS_FOR_NARROW
    precision = given.get("precision", fastest if ours and large else FLOAT32)
    if options.device == "cpu" and precision not in (FLOAT32, fastest):
        log.warning(
            "This processor has no instructions for %s, so --precision %s is likely to be faster.",
            precision,
            fastest,
        )
    long = options.epochs * math.ceil(examples / options.batch_size) >= _STEPS_TO_COMPILE
    pays = ours and long and options.device.startswith("cuda")
    return replace(options, precision=precision, compile=given.get("compile", pays))
