"""Detect whether a network outputs probabilities (after a sigmoid or softmax) or raw logits."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

# These match the start of an operation's lower-case name in autograd or in ONNX.
_SQUASHING = re.compile("(hard)?sigmoid|softmax")
_WEIGHTED = re.compile("addmm|mm|bmm|linear|matmul|gemm|conv|qlinear(matmul|conv)|qgemm")
_PASSED_THROUGH = re.compile(
    "view|unsafeview|reshape|flatten|squeeze|unsqueeze|identity|clone|alias|cast|tocopy|"
    "(de)?quantizelinear|add|mean|reducemean|globalaveragepool|dropout"
)


def outputs_probabilities(network: nn.Module, images: Tensor) -> bool | None:
    """Return whether `network` ends in a sigmoid or a softmax, or None if that is unclear.

    It runs the network on `images`, and inspects the operations that autograd records.
    """
    # The model's own code may raise anything, and need not allow gradients.
    with suppress(Exception), torch.enable_grad():
        return _squashed(
            network(images.clone().requires_grad_()).grad_fn,
            lambda node: type(node).__name__,
            lambda node: (
                source for source, _ in node.next_functions if not hasattr(source, "variable")
            ),
        )
    return None


def onnx_outputs_probabilities(path: Path) -> bool | None:
    """Return whether an ONNX file's first output is a sigmoid or a softmax, or None if unclear.

    This needs the onnx package, because onnxruntime does not expose the graph.
    """
    with suppress(Exception):  # This includes the ImportError if onnx is not installed.
        import onnx

        graph = onnx.load(path, load_external_data=False).graph
        producers = {name: node for node in graph.node if node.input for name in node.output}
        return _squashed(
            producers[graph.output[0].name],
            lambda node: node.op_type,
            lambda node: map(producers.get, node.input[: 2 if node.op_type == "Add" else 1]),
        )
    return None


def _squashed(
    node: Any, name_of: Callable[[Any], str], inputs_of: Callable[[Any], Iterable[Any]]
) -> bool | None:
    """Walk a graph back from `node`, past reshapes and the like, to the operation that made it.

    Returns True for a sigmoid or a softmax, False for a linear or convolutional layer, and None
    otherwise. `name_of` and `inputs_of` give a node's name and its inputs.
    """
    name = name_of(node).lower()
    if _SQUASHING.match(name):
        return True
    if _WEIGHTED.match(name):
        return False
    earlier = [source for source in inputs_of(node) if source is not None]
    if _PASSED_THROUGH.match(name) and len(earlier) == 1:
        return _squashed(earlier[0], name_of, inputs_of)
    return None
