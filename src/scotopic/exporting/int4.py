"""Store the weight matrices of a transformer's ONNX graph in 4 bits.

The graph is the 8-bit one, in which each matrix is replaced by packed 4-bit codes and a few nodes
that expand them. onnxruntime runs those nodes once, when it loads the file. The file is therefore
half the size of the 8-bit file and just as fast, whereas onnxruntime's own 4-bit operator takes
nearly twice as long on a CPU.

The codes are chosen by GPTQ (Frantar et al., 2023): the rounding error of each weight is passed on
to the weights that are not yet rounded, so that the layer's output changes as little as possible.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from scotopic.exporting.int8 import is_transformer, large_layers, quantize_dynamically
from scotopic.status import tracked

_GROUP = 32  # This many consecutive weights of one output share a quantization step size.
_LAST_CODE = 15
_MIDDLE_CODE = _LAST_CODE / 2
# A step is stored as a byte. With this unit, the largest weight stays within the 7 bits of the
# 8-bit graph.
_STEP_UNIT = 64 / _MIDDLE_CODE / 255
_CLIPPINGS = (1.0, 0.92, 0.84, 0.76)  # The shares of a group's range that are tried for its codes.
_DAMPING = 0.01  # GPTQ's addition to the diagonal, as a share of the diagonal's mean.


class FourBitMatrix(NamedTuple):
    """A weight matrix [inputs, outputs], quantized to 4-bit codes with a step size per 32 weights.

    `expand` turns the codes and the steps back into the integer weights of the 8-bit graph.
    """

    codes: Tensor  # [inputs, outputs], from 0 to 15.
    steps: Tensor  # [inputs / 32, outputs], from 1 to 255.


def four_bit_graphs(
    content: bytes, batches: Sequence[Tensor], spared: tuple[str, ...]
) -> Iterator[tuple[str, bytes]]:
    """Quantize the serialised ONNX model `content` to 4 bits, if it is a transformer.

    Yields one pair of a description and the serialised result, or nothing for any other model. The
    rounding is fitted to the images in `batches`. Weights whose names start with one of `spared`
    stay as they are.
    """
    import onnx
    from onnx import numpy_helper

    model = onnx.load_from_string(content)
    layers = large_layers(model, spared)
    if not is_transformer(layers):
        return
    products = [node for node in layers if node.op_type == "MatMul"]
    quantized = onnx.load_from_string(quantize_dynamically(content, products))
    tensors = {
        tensor.name: tensor for graph in (model, quantized) for tensor in graph.graph.initializer
    }
    moments = _input_moments(model, [node.input[0] for node in products], batches)
    inputs_by_matrix = {node.input[1]: node.input[0] for node in products}
    for name, source in tracked(inputs_by_matrix.items(), "Rounding the weights to 4 bits"):
        weights, scale = (
            torch.tensor(numpy_helper.to_array(tensors[key])) for key in (name, f"{name}_scale")
        )
        if weights.ndim == 2 and len(weights) % _GROUP == 0:
            rounded = round_to_four_bits(weights / scale, moments[source])
            _replace_matrix(quantized.graph, tensors[f"{name}_quantized"], rounded)
    yield "with the rounding fitted to bright and dark images", quantized.SerializeToString()


def round_to_four_bits(weights: Tensor, moments: Tensor) -> FourBitMatrix:
    """Quantize `weights` [inputs, outputs] to 4-bit codes and step sizes, with GPTQ.

    `moments` [inputs, inputs] is XᵀX, where the rows of X are typical inputs of the layer.
    """
    steps = _best_steps(weights)
    # The inputs that matter most are rounded first, while most others can still make up for them.
    order = moments.diagonal().argsort(descending=True, stable=True)
    remaining, row_steps = weights[order], steps.repeat_interleave(_GROUP, 0)[order]
    damping = _DAMPING * moments.diagonal().mean().clamp(min=1e-12) * torch.eye(len(order))
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(moments[order][:, order] + damping))
    spread = torch.linalg.cholesky(inverse, upper=True)
    codes, errors = torch.empty_like(weights), torch.empty_like(weights)
    for start in range(0, len(order), _GROUP):
        end = start + _GROUP
        for row in range(start, end):
            codes[row] = _nearest_codes(remaining[row], row_steps[row])
            errors[row] = (remaining[row] - expand(codes[row], row_steps[row])) / spread[row, row]
            remaining[row:end] -= spread[row, row:end, None] * errors[row]
        # Later rows receive the errors of a whole block in one matrix product.
        remaining[end:] -= spread[start:end, end:].T @ errors[start:end]
    return FourBitMatrix(codes[order.argsort()], steps)


def expand(codes: Tensor, steps: Tensor) -> Tensor:
    """Convert 4-bit `codes` and their step sizes back to integer weights, as the graph does."""
    return ((codes - _MIDDLE_CODE) * (steps * _STEP_UNIT)).round()


def _nearest_codes(weights: Tensor, steps: Tensor) -> Tensor:
    """Round each of `weights` to the nearest 4-bit code (0 to 15), for the step sizes `steps`."""
    return (weights / (steps * _STEP_UNIT) + _MIDDLE_CODE).round().clamp(0, _LAST_CODE)


def _best_steps(weights: Tensor) -> Tensor:
    """Choose the quantization step size for each group of 32 weights, as [inputs / 32, outputs].

    A few sizes are tried, of which the smaller ones clip the largest weights. The one with the
    least squared error is kept.
    """
    groups = weights.unflatten(0, (-1, _GROUP))
    widest = groups.abs().amax(1, keepdim=True) / _MIDDLE_CODE / _STEP_UNIT
    steps = torch.stack([(share * widest).round().clamp(1, 255) for share in _CLIPPINGS])
    errors = (expand(_nearest_codes(groups, steps), steps) - groups).square().sum(2, keepdim=True)
    return steps.gather(0, errors.argmin(0, keepdim=True))[0, :, 0]


def _input_moments(
    model: Any, names: Sequence[str], batches: Sequence[Tensor]
) -> dict[str, Tensor]:
    """Run `model` on `batches`, and return the matrix XᵀX of each activation in `names`.

    X has a column for each entry of the activation's last axis. `model` is modified: the
    activations are added to its outputs.
    """
    import onnxruntime
    from onnx import ValueInfoProto

    names = list(dict.fromkeys(names))
    model.graph.output.extend(ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    moments = dict.fromkeys(names, torch.zeros(()))
    # Every layer's input is held at once, so only a few images are run at a time.
    parts = [part for batch in batches for part in batch.split(8)]
    for images in tracked(parts, "Measuring the inputs of each layer"):
        for name, values in zip(names, session.run(names, {"images": images.numpy()}), strict=True):
            rows = torch.from_numpy(values).flatten(0, -2)
            moments[name] = moments[name] + rows.T @ rows
    return moments


def _replace_matrix(graph: Any, stored: Any, matrix: FourBitMatrix) -> None:
    """Replace the 8-bit initializer `stored` with the packed codes of `matrix`, in place.

    Nodes that expand the codes to 8-bit weights again are added to `graph`.
    """
    from onnx import TensorProto, helper, numpy_helper

    name = stored.name
    # A byte holds one code from the first half of a group, and one from the second half.
    low, high = matrix.codes.unflatten(0, (-1, 2, _GROUP // 2)).unbind(1)
    constants = {
        "packed": (low + 16 * high).numpy().astype(np.uint8),
        "step_bytes": matrix.steps[:, None].numpy().astype(np.uint8),
        "four": np.array(4, np.uint8),
        "sixteen": np.array(16, np.uint8),
        "middle": np.array(_MIDDLE_CODE, np.float32),
        "unit": np.array(_STEP_UNIT, np.float32),
        "shape": np.array(matrix.codes.shape, np.int64),
    }
    operations: list[tuple[str, str, list[str], dict[str, Any]]] = [
        ("low", "Mod", ["packed", "sixteen"], {}),
        ("high", "BitShift", ["packed", "four"], {"direction": "RIGHT"}),
        ("code_bytes", "Concat", ["low", "high"], {"axis": 1}),
        ("codes", "Cast", ["code_bytes"], {"to": TensorProto.FLOAT}),
        ("centred", "Sub", ["codes", "middle"], {}),
        ("step_counts", "Cast", ["step_bytes"], {"to": TensorProto.FLOAT}),
        ("steps", "Mul", ["step_counts", "unit"], {}),
        ("scaled", "Mul", ["centred", "steps"], {}),
        ("rounded", "Round", ["scaled"], {}),
        ("matrix", "Reshape", ["rounded", "shape"], {}),
    ]
    nodes = [
        helper.make_node(kind, [f"{name}.{key}" for key in inputs], [f"{name}.{output}"], **options)
        for output, kind, inputs, options in operations
    ]
    nodes.append(helper.make_node("Cast", [f"{name}.matrix"], [name], to=TensorProto.INT8))
    graph.initializer.remove(stored)
    graph.initializer.extend(
        numpy_helper.from_array(values, f"{name}.{key}") for key, values in constants.items()
    )
    for node in reversed(nodes):
        graph.node.insert(0, node)
