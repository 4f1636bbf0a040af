"""Export an image model to ONNX, and check that onnxruntime gives the same outputs as PyTorch."""

import json
import logging
import re
import timeit
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scotopic.errors import EXTRAS, InputError, require_packages
from scotopic.models.onnx_network import OnnxNetwork
from scotopic.models.onnx_session import METADATA_KEY
from scotopic.runs.files import FORMAT, write_atomically

_OPSET = 18  # The first whose Resize can antialias.
# The allowed error, as a fraction of the largest output. For logits it is at least this value.
_TOLERANCE = 1e-3
_FREE = {  # The input's axes of variable size, by its number of dimensions.
    4: {0: "batch", 2: "height", 3: "width"},
    5: {0: "batch", 2: "planes", 3: "height", 4: "width"},
}
_TIMED = 12
_LARGEST = 2**31 - 1  # The size limit of a protobuf message, in bytes.


def check_installed() -> None:
    """Raise `InputError` unless the packages that exporting needs are installed."""
    require_packages("Exporting", *EXTRAS["onnx"])
    if torch.__version__ < "2.7":  # Its exporter fails on BatchNorm, and fixes the sizes.
        raise InputError(
            "Exporting needs torch 2.7 or newer. Run: pip install -U torch torchvision"
        )


def synthetic_batches(shape: Sequence[int], white: float) -> list[Tensor]:
    """Make three batches of random images of different sizes, to trace and check an export.

    The first has images larger than `shape` (C, H, W), the second is a single image of that shape,
    and the third is shorter and wider. The images hold shading as well as noise, and exceed the
    white level `white` in places. For a `shape` of (C, Z, H, W) they are stacks, of which the last
    has a single plane.
    """
    if len(shape) == 4:
        channels, planes, height, width = shape
        return [
            synthetic_batches((channels * length, height, width), white)[index].unflatten(
                1, (channels, length)
            )
            for index, length in enumerate((planes + 1, planes, 1))
        ]
    channels, height, width = shape
    generator, batches = torch.Generator().manual_seed(0), []
    sizes = (height + 13, 2 * width + 21), (height, width), (height * 3 // 4 + 2, width + 5)
    for count, size in zip((2, 1, 3), sizes, strict=True):
        shading = F.interpolate(torch.rand(count, channels, 4, 4, generator=generator), size)
        batches.append(
            white * (0.8 * shading + 0.3 * torch.rand(shading.shape, generator=generator))
        )
    return batches


def write_onnx(
    path: Path,
    model: nn.Module,
    trials: Sequence[Tensor],
    outputs: Sequence[str],
    document: Mapping[str, Any],
    metadata: Mapping[str, str],
    convert: Callable[[bytes], bytes] | None = None,
) -> float:
    """Export `model` to the ONNX file `path`, after checking the graph against PyTorch.

    Args:
        path: The file to write.
        model: A module that takes a batch of images. The graph's input is named `images`, and
            only its number of channels is fixed.
        trials: Example batches. The model is traced on the first, and checked on all.
        outputs: The names of the graph's outputs.
        document: scotopic's description of the model, which `read_document` reads back.
        metadata: Further entries, for other programs to read.
        convert: A function, such as a quantizer, that changes the serialised graph after the check.

    Returns:
        The largest difference between the outputs of the graph and the model, before `convert`.
    """
    from onnx.helper import set_model_props

    graph = trace_to_onnx(model, trials[0], *outputs)
    entries = {**metadata, METADATA_KEY: json.dumps({"format": FORMAT, **document})}
    set_model_props(graph, entries)
    content = serialise_graph(graph)
    network = OnnxNetwork(path, content)
    difference = max(checked_difference(network.every_output, model, batch) for batch in trials)
    content = convert(content) if convert else content
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    return difference


def time_one_image(path: Path, shape: Sequence[int], white: float) -> float:
    """Return the median seconds that the ONNX file takes for an image of `shape`, on one thread.

    The image is synthetic, and `white` is its white level.
    """
    network, image = OnnxNetwork(path, threads=1), synthetic_batches(shape, white)[1]
    return median(timeit.repeat(lambda: network(image), number=1, repeat=_TIMED)[1:])


def serialise_graph(graph: Any) -> bytes:
    """Return an ONNX `ModelProto` as bytes, or raise InputError if it exceeds the 2 GB limit."""
    try:
        return bytes(graph.SerializeToString())
    except Exception:  # The type of the error depends on protobuf's backend.
        raise _too_large() from None


def _too_large() -> InputError:
    """Return the error for a model that does not fit into one ONNX file."""
    return InputError(
        "The model is larger than the 2 GB that one ONNX file can hold. "
        "Deploy it with scotopic.load, or train a smaller one."
    )


def trace_to_onnx(model: nn.Module, images: Tensor, *outputs: str) -> Any:
    """Trace `model` on `images` [N, C, H, W] or [N, C, Z, H, W], and return its `ModelProto`.

    `outputs` names the graph's outputs. Only the number of channels is fixed in the graph. Raises
    InputError if the model cannot be exported.
    """
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    if sum(tensor.nbytes for tensor in (*model.parameters(), *model.buffers())) > _LARGEST:
        raise _too_large()
    try:
        with silence_exporter():
            program = torch.onnx.export(
                model,
                (images,),
                input_names=["images"],
                output_names=list(outputs),
                dynamic_shapes=(dict.fromkeys(_FREE[images.ndim], torch.export.Dim.DYNAMIC),),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        _name_axes(program.model.graph)
        ClearMetadataAndDocStringPass()(program.model)
        return program.model_proto  # Now without the stack traces, which name this machine's files.
    except Exception as error:  # The model's own code may raise anything.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            f"PyTorch cannot turn this model into ONNX ({cause}). Its code must not branch on "
            "pixel values or fix the batch size; or deploy it with scotopic.load."
        ) from None


def _name_axes(graph: Any) -> None:
    """Rename the variable axes of `graph` to `batch`, `height` and so on, in place.

    The exporter gives them symbols such as s0, and not every release lets a caller choose others.
    Raises ValueError if the exporter has fixed an axis that should be variable.
    """
    shape = graph.inputs[0].shape
    free = _FREE[len(shape)]
    if any(isinstance(shape[axis], int) for axis in free):
        raise ValueError(f"it takes only images {shape}")
    names = {str(shape[axis]): name for axis, name in free.items()}
    for value in (*graph.inputs, *(output for node in graph for output in node.outputs)):
        if value.shape is not None:
            sides = [
                side
                if isinstance(side, int)
                else side.value and re.sub(r"\w+", lambda m: names.get(m[0], m[0]), side.value)
                for side in value.shape
            ]
            value.shape = type(value.shape)(sides)


@torch.no_grad()
def checked_difference(network: Callable[[Tensor], Any], model: nn.Module, images: Tensor) -> float:
    """Return the largest difference between the outputs of an exported `network` and its `model`.

    Raise `InputError` if it is more than rounding can explain.
    """
    wanted = _side_by_side(model(images))
    try:
        found = _side_by_side(network(images))
        difference = float((found - wanted).abs().max())
        scale = max(wanted.ndim == 2, float(wanted.abs().max()))
        if found.shape == wanted.shape and difference <= _TOLERANCE * scale:
            return difference
        fault = f"gives {list(found.shape)} that differ from PyTorch's by {difference:.3g}"
    except Exception as error:  # onnxruntime's errors share no base.
        fault = f"fails ({str(error).strip()})"
    raise InputError(
        f"On images {list(images.shape)} the exported model {fault}, so no file was written. "
        "Upgrade torch and onnxruntime, or deploy the model with scotopic.load."
    )


def _side_by_side(outputs: Tensor | Sequence[Tensor]) -> Tensor:
    """Concatenate a model's several `outputs` along axis 1, or return its single output."""
    return outputs if isinstance(outputs, Tensor) else torch.cat(list(outputs), 1)


@contextmanager
def silence_exporter() -> Iterator[None]:
    """Silence the exporter's warnings about its own internals, which a user cannot act on."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
