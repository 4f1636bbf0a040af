"""Write an image-to-image model as a bioimage.io package, with ONNX weights.

There are no TorchScript weights, because torch has deprecated that format. The graph uses opset 17
and IR version 8, which the engine of deepImageJ loads.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import torch
import yaml
from PIL import Image
from torch import Tensor, nn

from scotopic.errors import InputError
from scotopic.exporting.onnx_files import (
    checked_difference,
    serialise_graph,
    synthetic_batches,
    trace_to_onnx,
)
from scotopic.exporting.opset import OPSET, lower_opset
from scotopic.runs.files import write_atomically

# bioimageio.spec saves only its newest format. That makes `documentation` a mapping, which
# deepImageJ and older Python hosts cannot read. So the package is put together here.
_FORMAT_VERSION = "0.5.7"
_INPUT, _OUTPUT = "images", "restored"
_WEIGHTS, _README, _COVER = "weights.onnx", "README.md", "cover.png"


@dataclass(frozen=True, kw_only=True)
class Packaged:
    """An image-to-image model, together with the metadata for its bioimage.io package.

    The model's output must have the shape of its input.
    """

    model: nn.Module
    name: str
    description: str
    readme: str
    channels: int
    white: float  # The value of a white pixel in the inputs.
    # The margin of context that a tile needs along each axis: z or t if there is one, then y and x.
    halos: dict[str, int]


def smallest_size(halo: int) -> int:
    """Return the smallest size that a package accepts along an axis with this `halo`.

    The size includes the halo that a host adds, so this leaves one pixel.
    """
    return 2 * halo + 1


def write_package(path: Path, packaged: Packaged) -> float:
    """Export a model to ONNX, and write it to `path` as a zipped bioimage.io package.

    Returns the largest difference between the outputs of onnxruntime and PyTorch on synthetic
    images. If that is too large, or the package is invalid, InputError is raised and nothing is
    written.
    """
    trials = _trials(packaged)
    graph = trace_to_onnx(packaged.model, trials[0], _OUTPUT)
    lower_opset(graph)
    weights = serialise_graph(graph)
    network = _network(weights)
    difference = max(checked_difference(network, packaged.model, images) for images in trials)
    example = {_INPUT: trials[1], _OUTPUT: network(trials[1])}
    files = {
        _WEIGHTS: weights,
        _README: packaged.readme.encode(),
        _COVER: _cover(*example.values()),
        **{f"test_{name}.npy": _npy(values) for name, values in example.items()},
    }
    description = _description(packaged, files)
    content = _zipped({"rdf.yaml": yaml.safe_dump(description, sort_keys=False).encode(), **files})
    _validate(description, content)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    return difference


def _trials(packaged: Packaged) -> list[Tensor]:
    """Make synthetic test batches. The second holds one image large enough for the halos."""
    sides = (2 * halo + 2 for halo in packaged.halos.values())
    return synthetic_batches((packaged.channels, *sides), packaged.white)


def _network(weights: bytes) -> Callable[[Tensor], Tensor]:
    """Load the serialised ONNX graph `weights`, and return a function that runs it on the CPU."""
    import onnxruntime as runtime

    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = runtime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    return lambda images: torch.from_numpy(session.run(None, {_INPUT: images.numpy()})[0])


def _description(packaged: Packaged, files: Mapping[str, bytes]) -> dict[str, Any]:
    """Build the content of rdf.yaml, without `config`: deepImageJ fails if that lacks an id."""
    inputs: list[Any] = []
    outputs: list[Any] = []
    for letter, halo in packaged.halos.items():
        axis = {"type": "time" if letter == "t" else "space", "id": letter}
        inputs.append(axis | {"size": {"min": smallest_size(halo), "step": 1}})
        outputs.append(axis | {"size": {"tensor_id": _INPUT, "axis_id": letter}, "halo": halo})

    def file(name: str) -> dict[str, str]:
        return {"source": name, "sha256": sha256(files[name]).hexdigest()}

    def tensor(name: str, axes: list[Any]) -> dict[str, Any]:
        channels = [f"channel{n}" for n in range(packaged.channels)]
        axes = [{"type": "batch"}, {"type": "channel", "channel_names": channels}, *axes]
        test = file(f"test_{name}.npy")
        return {"id": name, "axes": axes, "data": {"type": "float32"}, "test_tensor": test}

    return {
        "type": "model",
        "format_version": _FORMAT_VERSION,
        "name": packaged.name,
        "description": packaged.description,
        "documentation": _README,
        "covers": [_COVER],
        "inputs": [tensor(_INPUT, inputs)],
        "outputs": [tensor(_OUTPUT, outputs)],
        "weights": {"onnx": file(_WEIGHTS) | {"opset_version": OPSET}},
    }


def _validate(description: dict[str, Any], package: bytes) -> None:
    """Raise InputError unless bioimageio.spec accepts the `description` and the zipped `package`.

    The files' hashes and the test tensors are checked too. This needs no internet connection.
    """
    from bioimageio.spec import InvalidDescr, ValidationContext, build_description
    from loguru import logger

    # Silence bioimageio.spec's notice that it reads the axis name t as time. The name cannot be
    # spelt out, because deepImageJ needs a single letter.
    logger.disable("pydantic")
    with ZipFile(BytesIO(package)) as archive:
        context = ValidationContext(root=archive, perform_io_checks=True, log_warnings=False)
        found = build_description(description, context=context)
    if isinstance(found, InvalidDescr):
        raise InputError(
            f"bioimageio.spec refuses the package ({found.get_reason()}), so no file was written. "
            "Run: pip install -U bioimageio.spec"
        )


def _zipped(files: Mapping[str, bytes]) -> bytes:
    """Return a zip archive of `files`, which maps each file's name to its content."""
    stream = BytesIO()
    with ZipFile(stream, "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def _npy(values: Tensor) -> bytes:
    """Return the content of a .npy file that holds `values`."""
    stream = BytesIO()
    np.save(stream, values.contiguous().numpy())
    return stream.getvalue()


def _cover(*tensors: Tensor) -> bytes:
    """Return a PNG with the first plane of each tensor, side by side and at full contrast."""
    planes = (tensor.flatten(0, -3)[0] for tensor in tensors)
    shown = [
        (plane - plane.min()) / (plane.max() - plane.min()).clamp(min=1e-30) for plane in planes
    ]
    stream = BytesIO()
    Image.fromarray(torch.cat(shown, 1).mul(255).byte().numpy()).save(stream, "PNG")
    return stream.getvalue()
