"""An ONNX graph's large layers in 8 bits, through onnxruntime's quantisation."""

import logging
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from scotopic.runs.onnx_files import quietly

_LAYERS = ("Conv", "Gemm", "MatMul")
_FEWEST_WEIGHTS = 4096  # Smaller layers, such as the first, save little and lose much.


class _Batches:
    """As onnxruntime reads them."""

    def __init__(self, batches: Sequence[Tensor]) -> None:
        self._left = iter(batches)

    def get_next(self) -> dict[str, Any] | None:
        images = next(self._left, None)
        return None if images is None else {"images": images.numpy()}


def in_eight_bits(
    content: bytes, batches: Sequence[Tensor], spared: tuple[str, ...]
) -> Iterator[tuple[str, bytes]]:
    """Each way's description and graph, the fastest first. `batches` set the activations' ranges.

    Weights whose names start with one of `spared` stay as they are.
    """
    import onnx
    from onnxruntime import quantization as tools

    model = onnx.load_from_string(content)
    sizes = {one.name: math.prod(one.dims) for one in model.graph.initializer}
    large = {k for k, size in sizes.items() if size >= _FEWEST_WEIGHTS and not k.startswith(spared)}
    layers = [one for one in model.graph.node if one.op_type in _LAYERS and one.input[1] in large]
    products = [one for one in layers if one.op_type == "MatMul"]

    def made(quantize: Any, nodes: Sequence[Any], *more: Any, **options: Any) -> bytes:
        # It logs its advice through the root logger, which would gain a handler.
        logging.root.addHandler(silent := logging.NullHandler())
        try:
            with tempfile.TemporaryDirectory() as folder, quietly():
                source, path = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
                source.write_bytes(content)
                names = [one.name for one in nodes]
                quantize(source, path, *more, nodes_to_quantize=names, per_channel=True, **options)
                graph = onnx.load(path)
        finally:
            logging.root.removeHandler(silent)
        onnx.helper.set_model_props(graph, {one.key: one.value for one in model.metadata_props})
        return bytes(graph.SerializeToString())

    # Seven bits for the weights, since processors without VNNI overflow on eight.
    narrow = {"reduce_range": True, "weight_type": tools.QuantType.QInt8}
    if 2 * len(products) > len(layers):  # A transformer's activations have outliers.
        yield "with ranges taken from each batch", made(tools.quantize_dynamic, products, **narrow)
    elif layers:
        static = narrow | {"activation_type": tools.QuantType.QUInt8}
        fixed = made(tools.quantize_static, layers, _Batches(batches), **static)
        yield "with ranges calibrated on bright and dark images", fixed
        yield "with ranges taken from each batch", made(tools.quantize_dynamic, layers, **narrow)
