"""Estimate what a run costs, and find the largest networks that fit `--budget`.

Costs are counted in floating-point operations, never timed, so that every machine chooses alike.
"""

import math
from dataclasses import dataclass, replace

from scotopic.evaluation.findings import SIMULATED_SAMPLE
from scotopic.models import dinov2, patch_grid
from scotopic.models.patch_grid import input_size, side_in_default_range
from scotopic.options.corruptions import SEVERITIES
from scotopic.options.models import DINOV2
from scotopic.training.probe.features import degraded_count

DEFAULT_SECONDS = 300
OPERATIONS_PER_SECOND = 300e9  # The speed of two recent processor cores, in bfloat16.

_PASSES_PER_STEP = 3  # A training step costs as much as three forward passes.
_MOST_TUNING_EPOCHS = 10
_MOST_ENLARGEMENT = 1.5


@dataclass(frozen=True)
class Budget:
    """The floating-point operations that a run may use, and the number and size of its images."""

    operations: float
    image_size: tuple[int, int]
    train: int
    val: int
    test: int
    fixed_side: int | None = None  # From --network-size.
    # How often a frozen backbone runs on the training images: once, or once an epoch if they are
    # augmented.
    passes: int = 1

    def cost_per_image(self, model: str, side: int) -> float:
        """Return the floating-point operations of one forward pass of the backbone `model`.

        `side` is the longer side, in pixels, to which the image is resized.
        """
        return dinov2.operations(model, input_size(*self.image_size, side))

    @property
    def natural_side(self) -> int:
        """Return the longer side, in pixels, at which a backbone sees these images by default."""
        natural = max(input_size(*self.image_size))
        return self.fixed_side or side_in_default_range(*self.image_size, natural)

    def sides(self, *, enlarged: bool = False) -> list[int]:
        """List the image sizes at which a backbone can be run, as longer sides in rising order.

        They end at `natural_side`, or with `enlarged` at up to 1.5 times the images' own size. If
        the user gave `--network-size`, that is the only one.
        """
        if self.fixed_side:
            return [self.fixed_side]
        largest = max(
            self.natural_side, _MOST_ENLARGEMENT * max(self.image_size) if enlarged else 0
        )
        multiples = range(patch_grid.PATCH, int(largest) + 1, patch_grid.PATCH)
        return sorted({side_in_default_range(*self.image_size, side) for side in multiples})

    def probe_cost(self, model: str, side: int) -> float:
        """Return the floating-point operations of training and testing a linear probe.

        `model` names the frozen backbone, and `side` is the images' longer side in pixels.
        """
        simulated = (SEVERITIES - 1) * min(self.test, SIMULATED_SAMPLE)
        images = self.passes * (self.train + self.val) + degraded_count(self.train)
        images += self.test + simulated
        return images * self.cost_per_image(model, side)

    def largest_side(self, model: str) -> int | None:
        """Return the largest image side at which a probe on `model` fits the budget, or None."""
        sides = self.sides(enlarged=True)
        return max((s for s in sides if self.probe_cost(model, s) <= self.operations), default=None)

    def tuning_epochs(self) -> int:
        """Return how many epochs of fine-tuning the small DINOv2 fit the budget, at most 10.

        The cost of its linear probe is deducted first. The result is zero or negative if not even
        one epoch fits.
        """
        per_image = self.cost_per_image(DINOV2, self.natural_side)
        validation = 2 * SEVERITIES * self.val * per_image  # Of the probe, and of the last epoch.
        probe = replace(self, passes=1).probe_cost(DINOV2, self.natural_side)
        left = self.operations - probe - validation
        epoch = _PASSES_PER_STEP * self.train * per_image
        return min(_MOST_TUNING_EPOCHS, math.floor(left / epoch))

    def epochs_at(self, cost_per_image: float) -> int:
        """Return how many training epochs fit the budget, given one forward pass's operations."""
        return math.floor(self.operations / (_PASSES_PER_STEP * self.train * cost_per_image))
