"""Prepare a restoration model and its README for export as a bioimage.io package."""

from torch import Tensor, nn

from scotopic.exporting.bioimageio_files import Packaged, smallest_size
from scotopic.runs.models import SavedModel
from scotopic.tasks.restore.model import LoadedRestorer, RestorerConfig, Scale
from scotopic.tasks.restore.report import ESTIMATED_BRIGHTNESS

_HALO = 64  # The receptive field of `unet` reaches fewer pixels than this to each side.
_SOURCES = {
    "pairs": "pairs of inputs and targets",
    "clean": "clean images with simulated corruptions",
    "noisy": "noisy images alone",
}
_README = """\
# Scotopic restorer

{description} It suits images like those that it was trained on.

## Input and output

Both are float32 with the axes `{axes}` and {channels}. `rdf.yaml` asks for at least
{smallest}, so a program may pad or refuse smaller images.

- Give the raw pixel values, as Fiji shows them, and do not normalise them. The training inputs
  were {inputs}. Scale images in other units to that range.
- The output is in the units of {outputs}, as `scotopic predict --float32` writes it. It is
  neither rounded nor clipped.
- Unlike `scotopic predict`, it does not look for masks, borders or NaN. Crop them off first.
{planes}{brightness}
## Tiles

The halo is {halo} pixels, so choose large tiles, such as 512 pixels or the whole image.
{tiles} A program that pads the image also changes its edges slightly.

## Validation

The ONNX weights were checked against PyTorch when this package was written. The test tensors and
the cover are synthetic, and say nothing of quality. Compare the output with your own raw images.

## Before sharing

This package names no author, licence or citation. Add `authors`, `license` and `cite` to
`rdf.yaml`, and give it a `name` and a `description` of your own.
"""


class _RawValueRestorer(nn.Module):
    """A wrapper that takes the raw pixel values of input files, and returns those of targets."""

    def __init__(self, restorer: LoadedRestorer) -> None:
        super().__init__()
        self.restorer = restorer
        sides = restorer.config.inputs.levels, restorer.config.targets.levels
        self._input, self._output = (levels.level / levels.as_read for levels in sides)

    def forward(self, images: Tensor) -> Tensor:
        restored: Tensor = self.restorer(images / self._input)
        return restored * self._output


def packaged(saved: SavedModel[RestorerConfig]) -> Packaged:
    """Return the model, README and tiling margins that go into a bioimage.io package."""
    config = saved.config
    halos = {"y": _HALO, "x": _HALO}
    if config.depth > 1:
        halos = {"t" if config.axis == "T" else "z": config.depth // 2, **halos}
    description = f"Restores images. Trained by scotopic on {_SOURCES[config.source]}."
    return Packaged(
        model=_RawValueRestorer(saved.build(LoadedRestorer)).eval(),
        name="Scotopic restorer",
        description=description,
        readme=_readme(config, description, "".join(halos)),
        channels=config.channels,
        white=config.inputs.levels.level,
        halos=halos,
    )


def _readme(config: RestorerConfig, description: str, axes: str) -> str:
    """Write the text of the package's README. `axes` holds the model's spatial axes, as "zyx"."""
    planes = (
        f"- Each plane is restored from {config.depth} planes along `{axes[0]}`, which should "
        "be spaced as in training.\n"
    )
    measured = (
        "The model measures the noise level or the brightness over the whole of its input, so\n"
        "tiles differ slightly from whole images, and from each other in brightness."
    )
    local = config.brightness == "fixed" and config.source != "noisy"
    smallest = f"{smallest_size(_HALO)} pixels along `y` and `x`"
    if config.depth > 1:
        smallest += f" and {smallest_size(config.depth // 2)} planes along `{axes[0]}`"
    return _README.format(
        smallest=smallest,
        description=description,
        axes=f"bc{axes}",
        channels=f"{config.channels} {'channels' if config.channels > 1 else 'channel'}",
        inputs=_units(config.inputs),
        outputs="the input" if config.alike else f"the targets ({_units(config.targets)})",
        planes=planes if config.depth > 1 else "",
        brightness=f"- {ESTIMATED_BRIGHTNESS}\n" if config.brightness == "estimate" else "",
        halo=_HALO,
        tiles="Tiles may differ slightly from whole images." if local else measured,
    )


def _units(scale: Scale) -> str:
    """Describe the type and the white level of a model's inputs or targets in words."""
    return f"{'integers' if scale.bits else 'floats'} with white at {scale.levels.level:,.6g}"
