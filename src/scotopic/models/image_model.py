"""The model that is trained, saved and loaded: a network with its preprocessing and class names."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from scotopic.corruptions.overlays import without_overlays
from scotopic.data.pixels.tensors import check_in_range, has_values, is_grey, stretched, windows
from scotopic.errors import InputError
from scotopic.models import backbones, dinov2
from scotopic.models.calibrator import Calibrator, large_scale_structure, mean_brightness
from scotopic.models.config import ModelConfig
from scotopic.models.exposure import exposure_for
from scotopic.models.fast import Whitening, fast
from scotopic.models.float32 import without_tf32
from scotopic.models.layout import MemoryFormatModule
from scotopic.models.pretrained import head_of, load_matching_weights, pretrained
from scotopic.models.registry import factory_for
from scotopic.models.state_dicts import read_state_dict
from scotopic.options.data import NONE
from scotopic.options.models import is_dinov2, is_import_path

# With more features than this, the calibrator would be larger than the network.
_MOST_FEATURES = 4096


def starting_network(config: ModelConfig, weights: str | None) -> nn.Module:
    """Build the network that `config` names, with the weights that training starts from.

    `weights` is a file's path, `none` for random weights, or None for the published weights if the
    network has any.
    """
    name, shape, outputs = config.model, config.network_shape, len(config.classes)
    if is_dinov2(name) and weights != NONE:
        return dinov2.published(name, shape, outputs, weights)
    if backbones.is_timm_model(name) and weights != NONE:
        return pretrained(name, shape, outputs, weights)
    width = config.width
    network = fast(shape, outputs, width) if width else factory_for(name)(shape, outputs)
    if weights is None or weights == NONE:
        return network
    return load_matching_weights(network, read_state_dict(weights), name, weights)


class ImageModel(MemoryFormatModule):
    """A network together with its preprocessing, its class names and its calibration.

    It maps images [N, C, H, W] in the config's shape, with white at 1, to outputs [N, K]. A
    classifier's outputs are logits.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, config: ModelConfig, network: nn.Module | None = None) -> None:
        super().__init__()
        self.config = config
        self.classes = list(config.classes)
        self.network = starting_network(config, NONE) if network is None else network
        if config.attention:
            assert isinstance(self.network, dinov2.FeatureNetwork)
            self.network.add_attention()
        self._lay_out(own_code=is_import_path(config.model))
        for name, values in (("mean", config.mean), ("std", config.std)):
            self.register_buffer(name, torch.tensor(values)[:, None, None], persistent=False)
        self.exposure = exposure_for(config.exposure, config.network_shape[1:])
        self.calibrator = Calibrator(config.trust) if config.trust else None
        self._frozen = False

    def set_calibrator(self, calibrator: Calibrator) -> None:
        """Attach a fitted `calibrator` to the model, and record its thresholds in the config."""
        self.calibrator = calibrator.to(self.mean.device)
        self.config = replace(self.config, trust=calibrator.trust)

    def freeze(self) -> None:
        """Freeze all layers but the last.

        From now on `train()` puts the model in evaluation mode, so BatchNorm's statistics stay
        fixed.
        """
        self.network.requires_grad_(False)
        head_of(self.network).requires_grad_(True)
        self._frozen = True

    def whiten(self, images: Tensor) -> None:
        """Fit the whitening layer of a `fast` network to a sample of training `images`."""
        assert isinstance(self.network.whitening, Whitening)
        self.network.whitening.fit(self._preprocess(images))

    def train(self, mode: bool = True) -> Self:
        """Set the training mode, except that a model stays in evaluation mode after `freeze`."""
        super().train(mode and not self._frozen)
        return self

    def features(self, images: Tensor) -> Tensor:
        """Return the backbone's features [N, F] of `images`. Only DINOv2 models support this.

        `forward` of an uncalibrated model accepts these features in place of the images.
        """
        assert isinstance(self.network, dinov2.FeatureNetwork)
        return self.network.features(self._preprocess(images))

    def patch_tokens(self, images: Tensor) -> Tensor:
        """Return a DINOv2 backbone's token [N, patches, F] for each patch of `images`."""
        assert isinstance(self.network, dinov2.FeatureNetwork)
        tokens: Tensor = self.network.body.forward_features(self._preprocess(images))
        return tokens[:, 1:]

    def forward(self, images: Tensor) -> Tensor:
        """Preprocess `images`, and return the outputs [N, K], after any calibration."""
        logits = self._logits(images)
        if self.calibrator is None:
            return logits
        return self.calibrator.calibrated(logits, mean_brightness(self.scene(images)))

    def scene(self, images: Tensor) -> Tensor:
        """Return `images` without information bars and timestamps, if the model ignores those.

        For any other model, the images are returned unchanged.
        """
        return without_overlays(images) if self.config.mask_overlays else images

    def light_and_structure(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return each image's mean brightness [N] and large-scale structure [N].

        These are inputs of the calibrator. Overlays are removed first if the model ignores them.
        """
        scene = self.scene(images)
        return mean_brightness(scene), large_scale_structure(scene)

    def assess(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the calibrated logits, and scores [N, 2] for "too dark" and "unfamiliar".

        The model must have a calibrator. See `Calibrator.doubts` for the scores.
        """
        assert self.calibrator is not None
        logits, features = self.with_features(images)
        light, structure = self.light_and_structure(images)
        doubts = self.calibrator.doubts(features, light, structure)
        return self.calibrator.calibrated(logits, light), doubts

    def with_features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the uncalibrated logits, and the features [N, F] that enter the last layer.

        If the features cannot be captured, or there are too many, the logits take their place.
        """
        captured: list[Tensor] = []
        head = head_of(self.network)
        with ExitStack() as stack:
            # TorchScript modules do not accept hooks.
            if not isinstance(head, torch.jit.ScriptModule):
                stack.enter_context(
                    head.register_forward_pre_hook(lambda _, x: captured.extend(x[:1]))
                )
            if not torch.compiler.is_compiling():
                stack.enter_context(without_tf32())
            logits = self._logits(images)
        if not captured or captured[0].ndim < 2 or captured[0].shape[0] != logits.shape[0]:
            return logits, logits
        features = (
            (captured[0] + captured[len(captured) // 2]) / 2 if self.config.mirror else captured[0]
        )
        features = features.flatten(2).mean(2) if features.ndim > 2 else features
        return logits, features if features.shape[1] <= _MOST_FEATURES else logits

    def _logits(self, images: Tensor) -> Tensor:
        """Return the uncalibrated logits of images [N, C, H, W], or of features [N, F].

        Outside training, a config with `mirror` averages them with the logits of the flipped
        images.
        """
        is_features = images.ndim == 2
        inputs = images if is_features else self._preprocess(images)
        logits: Tensor = (head_of(self.network) if is_features else self.network)(inputs)
        if self.config.mirror and not self.training:
            logits = (logits + self.network(inputs.flip(3))) / 2
        return logits

    def _preprocess(self, images: Tensor) -> Tensor:
        """Adjust the exposure of `images`, standardise them, and resize them for the network."""
        _, height, width = self.config.network_shape
        if self.config.exposure != "none":
            images = self.scene(images)
        standard = stretched((self.exposure(images) - self.mean) / self.std, (height, width))
        # Unlike `contiguous`, `clone` gives a one-channel batch channels-last strides as well.
        return standard.clone(memory_format=self._layout)


class LoadedModel(ImageModel):
    """An `ImageModel` for inference, which accepts images of any size from `read_image`.

    It maps images [N, C, H, W] to logits in the order of `classes`, which is the dataset's own
    order.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.classes = list(config.given_classes or config.classes)
        indices = {name: index for index, name in enumerate(config.classes)}
        self.levels = config.levels
        self._order = [indices[name] for name in self.classes]

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits [N, K] of `images` of any size, in the order of `classes`.

        The images are resized first. If that gives several crops, their logits are averaged.
        """
        return _mean_of_views(super().forward(self._views(images)), images)[:, self._order]

    def assess(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits as `forward` does, and scores [N, 2] for "too dark" and "unfamiliar".

        The model must have a calibrator.
        """
        logits, doubts = super().assess(self._views(images))
        return _mean_of_views(logits, images)[:, self._order], _mean_of_views(doubts, images)

    def _views(self, images: Tensor) -> Tensor:
        """Validate `images`, bring them to the model's input shape, and scale them so white is 1.

        Returns [V·N, C, H, W], with V crops of each image. V is 1 unless the model keeps the aspect
        ratio of frames, in which case a wide frame can have several.
        """
        channels, height, width = self.config.shape
        accepted_channels = (1, 3) if channels == 3 else (channels,)
        as_colour = channels == 1 and images.is_floating_point() and images.shape[1:-2] == (3,)
        if as_colour and (not has_values(images) or all(map(is_grey, images))):
            images = images[:, 1:2]
        if (
            images.ndim != 4
            or not images.is_floating_point()
            or images.shape[1] not in accepted_channels
        ):
            raise InputError(
                f"The model takes floating-point images [N, {channels}, H, W] in 0..1, not "
                f"{images.dtype} {list(images.shape)}. For one file, pass "
                "scotopic.read_image(path)[None]."
            )
        check_in_range(images, self.levels)
        if proportions := self.config.proportions:
            views = windows(images, (height, width), proportions)
        else:
            views = stretched(images, (height, width))[None]
        return (views.flatten(0, 1) / self.levels.as_read).clamp(0, 1)


class ExportedModel(LoadedModel):
    """The model for export. If it is calibrated, `forward` returns both results of `assess`."""

    def forward(self, images: Tensor) -> Any:
        """Return the logits, or for a calibrated model the logits and the scores of `assess`."""
        return self.assess(images) if self.calibrator else super().forward(images)


def _mean_of_views(values: Tensor, images: Tensor) -> Tensor:
    """Average `values` [V·N, K] over the V crops of each of the N `images`, to give [N, K]."""
    return values.reshape(-1, images.shape[0], values.shape[1]).mean(0)
