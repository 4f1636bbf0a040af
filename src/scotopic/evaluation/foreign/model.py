"""A network that was trained elsewhere, behind the preprocessing that it expects."""

from collections.abc import Sequence
from contextlib import suppress

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scotopic.errors import InputError, abbreviated_list
from scotopic.models.onnx_network import OnnxNetwork
from scotopic.models.output_activation import onnx_outputs_probabilities, outputs_probabilities
from scotopic.models.state_dicts import read_state_dict

_ROUNDING = 1e-3
# Extreme factors for the inputs, at which logits would leave the range 0..1.
_EXTREME_FACTORS = (0, 30, -30, 1000, -1000)


class ForeignClassifier(nn.Module):
    """A classifier that was trained elsewhere, wrapped with its input normalisation.

    It maps images [N, C, H, W] with white at 1 to logits. A network with a single output is treated
    as a binary classifier, and gets two logits.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        name: str,
        network: nn.Module,
        *,
        bgr: bool,
        scale: float,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__()
        self.name, self.network, self._bgr, self._scale = name, network, bgr, scale
        for key, values in (("mean", mean), ("std", std)):
            self.register_buffer(key, torch.tensor(values, dtype=torch.float32)[:, None, None])
        self.gives_probabilities = False
        self.eval()

    @torch.no_grad()
    def count_outputs(self, shape: Sequence[int]) -> int:
        """Run the network on random images of `shape`, and return its number of outputs.

        This also sets `gives_probabilities`. Raises `InputError` if the network is not a working
        classifier.
        """
        images = torch.rand(3, *shape, generator=torch.Generator().manual_seed(0))
        try:
            outputs = self._outputs(images)
        except Exception as error:  # The model's own code may raise anything.
            raise InputError(
                f"{self.name} failed on images {list(shape)} ({type(error).__name__}: "
                f"{str(error).strip()}). Give its --image-size, and a --mean for each channel."
            ) from None
        if outputs.ndim < 1 or len(outputs) != 3 or outputs[0].squeeze().ndim > 1:
            raise InputError(
                f"{self.name} gives {list(outputs.shape)} for three images, not a score for each "
                "class, [3, classes]. Give a classifier."
            )
        self.gives_probabilities = _in_0_to_1(outputs) and self._is_bounded(images)
        self.forward(images)
        return outputs[0].numel()

    def _is_bounded(self, images: Tensor) -> bool:
        """Return whether the network's outputs are confined to 0..1, as by a softmax or a sigmoid.

        Small logits look like probabilities, so this inspects the last operation. If that is
        inconclusive, it tries extreme inputs.
        """
        inputs = self._inputs(images)
        if isinstance(self.network, OnnxNetwork):
            squashed = onnx_outputs_probabilities(self.network.path)
        else:
            squashed = outputs_probabilities(self.network, inputs)
        for factor in _EXTREME_FACTORS if squashed is None else ():
            with suppress(Exception):  # The model's own code may refuse such values.
                outputs = self.network(factor * (inputs - inputs.mean((1, 2, 3), keepdim=True) / 2))
                if not _in_0_to_1(outputs[outputs.isfinite()]):
                    return False
        return squashed is not False

    def forward(self, images: Tensor) -> Tensor:
        """Normalise `images` [N, C, H, W], run the network, and return logits [N, classes].

        If the network gives probabilities, their logarithms are returned. Raises `InputError` if
        its outputs are not finite.
        """
        outputs = self._outputs(images).reshape(len(images), -1)
        if not outputs.isfinite().all():
            raise InputError(f"{self.name} gives NaN or infinity. Check its weights, and --std.")
        single = outputs.shape[1] == 1
        if not self.gives_probabilities:
            return F.pad(outputs, (1, 0)) if single else outputs
        if not _in_0_to_1(outputs):
            raise InputError(
                f"{self.name} seemed to give probabilities, and then gave values outside 0 to 1. "
                "End it in a linear layer, a softmax or a sigmoid."
            )
        outputs = torch.cat([1 - outputs, outputs], 1) if single else outputs
        return outputs.clamp(torch.finfo(outputs.dtype).tiny, 1).log()

    def probabilities(self, logits: Tensor) -> Tensor:
        """Convert the result of `forward` to probabilities.

        The outputs of sigmoids need not sum to 1, and are not normalised.
        """
        return logits.exp() if self.gives_probabilities else logits.softmax(1)

    def _inputs(self, images: Tensor) -> Tensor:
        """Convert `images` to the channel order, scale and normalisation of the network."""
        images = images.flip(1) if self._bgr else images
        return (images * self._scale - self.mean) / self.std

    def _outputs(self, images: Tensor) -> Tensor:
        """Return the network's raw outputs for `images`, in float32."""
        outputs: Tensor = self.network(self._inputs(images))
        return outputs.float()


def _in_0_to_1(values: Tensor) -> bool:
    return bool(((values >= 0) & (values <= 1 + _ROUNDING)).all())


def with_weights(network: nn.Module, name: str, file: str, classes: int) -> nn.Module:
    """Load the weights in `file` into `network` in place, and return it.

    Raises `InputError` unless every tensor matches, since a layer that kept its random initial
    weights would falsify the score. `name` and the number of `classes` are used in the messages.
    """
    expected, loaded = network.state_dict(), read_state_dict(file)
    # torch.compile and Lightning modules save their network under a prefix, in either order.
    for prefix in ("_orig_mod.", "model.", "_orig_mod.", "module."):
        if not expected.keys() & loaded.keys():
            loaded = {key.removeprefix(prefix): tensor for key, tensor in loaded.items()}
    for key in (
        key for key in expected if key in loaded and expected[key].shape != loaded[key].shape
    ):
        expected_shape, loaded_shape = expected[key].shape, loaded[key].shape
        if (
            loaded_shape
            and expected_shape[:1] == (classes,)
            and expected_shape[1:] == loaded_shape[1:]
        ):
            raise output_count_error(file, loaded_shape[0], classes)
        raise InputError(
            f"{key} is {list(loaded_shape)} in {file}, and {list(expected_shape)} in {name}. "
            "Give the weights of exactly that model, and a --mean for each of its channels."
        )
    missing, unexpected = network.load_state_dict(loaded, strict=False)
    if missing or unexpected:
        fault = (
            f"lacks {abbreviated_list(missing, 3)} of"
            if missing
            else f"has {abbreviated_list(unexpected, 3)}, unlike"
        )
        raise InputError(f"{file} {fault} {name}. Give the weights of exactly that model.")
    return network


def output_count_error(name: str, outputs: int, classes: int) -> InputError:
    """Return the error for a model whose number of outputs differs from the number of classes."""
    remedy = (
        "One output tells two classes apart: give --classes the one that 0 stands for, and then "
        "the one that 1 does."
        if outputs == 1
        else "Give --classes a name for every output, in their order, even those the data lacks."
    )
    has = f"{outputs:,} output{'' if outputs == 1 else 's'}"
    return InputError(f"{name} has {has}, and there are {classes:,} classes. {remedy}")
