"""The corruptions as a torchvision v2 transform."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from scotopic.corruptions.corrupt import corrupt
from scotopic.corruptions.streams import hash_key
from scotopic.corruptions.suite import corrupter_for, expand_corruption_names, supports_shape
from scotopic.errors import InputError
from scotopic.options.checks import validate_option
from scotopic.options.corruptions import SEVERITIES
from scotopic.options.noise import NOISE_OPTIONS, Ladder
from scotopic.options.sensor import Sensor

_WHITES = {torch.uint8: 255, torch.uint16: 65535}


class RandomCorruption(v2.Transform):  # type: ignore[misc]
    """Corrupt images inside a `torchvision.transforms.v2.Compose`, before `Normalize`.

    It takes tensors [..., C, H, W] of floats in 0..1, uint8 or uint16, and grey or RGB PIL images,
    and gives the same type back. Labels, masks and boxes pass through unchanged. Each image of a
    batch or a video draws its own corruption, severity and noise.

    Args:
        corruption: A corruption's name or a `Sensor`, a list of these to draw from, or one of
            the sets `standard` and `all`.
        severity: A severity from 0 to 5, or a list to draw from. By default, all six.
        ladder: The set of published severity constants: `cifar`, `imagenet64` or `imagenet`.
            By default it is chosen from each image's size.
        seed: If given, the random draws depend only on the seed and the image's pixels, so an
            image is corrupted identically in every epoch, worker and order. Use it for test
            sets. By default each call draws anew from torch's global generator.
    """

    _transformed_types = (
        tv_tensors.Image,
        tv_tensors.Video,
        Image.Image,
        lambda value: type(value) is Tensor,
    )

    def __init__(
        self,
        corruption: str | Sensor | Sequence[str | Sensor] = "shot_noise",
        severity: int | Sequence[int] = range(SEVERITIES),
        ladder: Ladder | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        self._named = _as_list(corruption)
        self.corruption = [
            choice
            for part in self._named
            for choice in (expand_corruption_names(part) if isinstance(part, str) else [part])
        ]
        self.severity = [validate_option("severity", int, level) for level in _as_list(severity)]
        self.ladder = validate_option("ladder", NOISE_OPTIONS["ladder"], ladder)
        self.seed = validate_option("seed", int | None, seed)
        if not self.corruption:
            raise InputError("There is no corruption to draw from. Name at least one.")
        for choice in self.corruption:
            corrupter_for(choice, "cifar")
        if not self.severity or not set(self.severity) <= set(range(SEVERITIES)):
            raise InputError(f"severity must be whole numbers from 0 to 5, not {severity!r}.")

    def check_inputs(self, flat_inputs: list[object]) -> None:
        """Raise InputError if none of the inputs is an image that can be corrupted."""
        if not any(self._needs_transform_list(flat_inputs)):
            raise InputError("There is no tensor or PIL image to corrupt. Put v2.ToImage() first.")

    def transform(self, inpt: Tensor | Image.Image, params: object) -> Tensor | Image.Image:
        """Corrupt one input.

        Each image makes its own random draws, so torchvision's `params` are unused.
        """
        if isinstance(inpt, Image.Image):
            if inpt.mode not in ("L", "RGB"):
                raise InputError(f"This PIL image has the mode {inpt.mode}. Convert it to RGB.")
            pixels = self._corrupted(v2.functional.pil_to_tensor(inpt))
            picture: Image.Image = v2.functional.to_pil_image(pixels)
            return picture
        result = self._corrupted(inpt.as_subclass(Tensor))
        return (
            tv_tensors.wrap(result, like=inpt) if isinstance(inpt, tv_tensors.TVTensor) else result
        )

    def _corrupted(self, images: Tensor) -> Tensor:
        """Corrupt each of `images` [..., C, H, W] separately, keeping their shape and type."""
        if images.ndim < 3:
            raise InputError(f"Images must be [..., C, H, W], not {list(images.shape)}.")
        white = _WHITES.get(images.dtype)
        batch = (images.float() / white if white else images).reshape(-1, *images.shape[-3:])
        result = torch.cat([self._corrupt_one(image) for image in batch.split(1)]).reshape(
            images.shape
        )
        return result.mul_(white).round_().to(images.dtype) if white else result

    def _corrupt_one(self, image: Tensor) -> Tensor:
        """Draw a corruption and a severity for one image [1, C, H, W], and apply them."""
        if self.seed is None:
            key = int(torch.randint(2**62, ()))
        else:
            pixels = image.detach().float().cpu().contiguous().numpy()
            key = hash_key(self.seed, hashlib.blake2b(pixels.tobytes()).hexdigest())
        usable = [
            choice
            for choice in self.corruption
            if choice in self._named or supports_shape(choice, image.shape[1:])
        ]
        corruption = usable[hash_key(key, "corruption") % len(usable)]
        severity = self.severity[hash_key(key, "severity") % len(self.severity)]
        return corrupt(image, corruption, severity, self.ladder, key)


def _as_list(value: Any) -> list[Any]:
    """Return a sequence or an array as a list, and any other value as a list of one item."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]
