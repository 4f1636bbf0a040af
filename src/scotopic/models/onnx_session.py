"""Run an ONNX file on arrays, with onnxruntime on the CPU. This needs no torch."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scotopic.data.deferred import torch
from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import InputError, require_packages

METADATA_KEY = "scotopic"  # Only the files that `export` wrote have this entry.

_TYPES: dict[str, type[np.generic]] = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}
_FATAL_ONLY = 4  # Log only fatal errors, because onnxruntime also raises its errors.


class OnnxSession:
    """An onnxruntime session that takes images [N, C, H, W], whatever the graph's own layout.

    It splits or pads batches to fit a graph with a fixed batch size.
    """

    def __init__(self, path: Path, content: bytes | None = None, threads: int = 0) -> None:
        """Load the ONNX file at `path`, or the bytes `content` of a file that is not written yet.

        With `threads` at 0, the number of threads follows torch or OMP_NUM_THREADS.
        """
        self.path = path
        require_packages("An ONNX model", "onnxruntime")
        import onnxruntime as runtime

        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads or _usual_threads()
        options.log_severity_level = _FATAL_ONLY
        if content is None and not path.is_file():
            raise InputError(f"{path} does not exist. Give the path of an ONNX file.")
        try:
            self._session = runtime.InferenceSession(
                content or str(path), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's errors have no common base class.
            raise InputError(
                f"onnxruntime cannot load {path} ({str(error).strip()}). "
                "Export it again, or upgrade onnxruntime."
            ) from None
        inputs = self._session.get_inputs()
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        ranks = (4, 5) if METADATA_KEY in self.metadata else (4,)  # A restorer may take stacks.
        if len(inputs) != 1 or len(inputs[0].shape) not in ranks or inputs[0].type not in _TYPES:
            described = ", ".join(f"{node.name} as {node.type} {node.shape}" for node in inputs)
            raise InputError(
                f"{path} takes {described or 'nothing'}. Export it with one input: images "
                "[N, C, H, W] or [N, H, W, C], as floats or bytes."
            )
        self._name, self.dtype = inputs[0].name, _TYPES[inputs[0].type]
        self._batch, *sides = (n if isinstance(n, int) and n > 0 else None for n in inputs[0].shape)
        self._channels_last = sides[0] not in (1, 3) and sides[2] in (1, 2, 3, 4)
        # A dimension that the graph leaves free is None.
        self.shape = (sides[2], *sides[:2]) if self._channels_last else tuple(sides)
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]

    def run(self, images: Pixels, names: Sequence[str]) -> list[Pixels]:
        """Run the graph on `images` [N, C, H, W], and return the outputs `names` as float32."""
        if self.dtype == np.uint8:
            images = images.round().clip(0, 255)
        inputs, parts = images.transpose(0, 2, 3, 1) if self._channels_last else images, []
        size = self._batch or len(inputs)
        for start in range(0, len(inputs), size):
            part = inputs[start : start + size]
            filled = part if len(part) == size else part[np.arange(size) % len(part)]
            outputs = self._session.run(
                names, {self._name: np.ascontiguousarray(filled, self.dtype)}
            )
            parts.append([output[: len(part)] for output in outputs])
        return [np.concatenate(output, dtype=np.float32) for output in zip(*parts, strict=True)]


def _usual_threads() -> int:
    """Return torch's thread count, or else OMP_NUM_THREADS, or else 0, which means every core."""
    if "torch" in sys.modules:
        return torch.get_num_threads()
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return int(wanted) if wanted.isdecimal() else 0
