"""Rewrite an ONNX graph from opset 18 to opset 17, which older runtimes load.

deepImageJ's newest engine is onnxruntime 1.13, which reads up to opset 17 and IR version 8.
PyTorch's exporter starts at opset 18, and ONNX's own converter fails on these graphs.
"""

from typing import Any

from scotopic.errors import InputError

OPSET, _IR_VERSION = 17, 8

# Attributes that opset 18 added, with the values at which they change nothing.
_NEUTRAL = {"antialias": 0, "keep_aspect_ratio_policy": b"stretch", "noop_with_empty_axes": 0}


def lower_opset(model: Any) -> None:
    """Convert the ONNX `ModelProto` from opset 18 to opset 17, in place.

    Raises InputError if opset 17 cannot express the model.
    """
    from onnx import checker, helper, numpy_helper

    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "ReduceSum":  # It has had its present form since opset 13.
            continue
        for attribute in list(node.attribute):
            name, value = attribute.name, helper.get_attribute_value(attribute)
            # Without num_outputs, Split makes an equal part for each output.
            if name == "num_outputs" or (name in _NEUTRAL and value == _NEUTRAL[name]):
                node.attribute.remove(attribute)
        if node.op_type.startswith("Reduce") and node.input[1:] and node.input[1] in constants:
            axes = numpy_helper.to_array(constants[node.input.pop()])
            node.attribute.append(helper.make_attribute("axes", axes.ravel().tolist()))
    used = {name for node in graph.node for name in node.input}
    for name in constants.keys() - used:  # onnxruntime warns about unused constants.
        graph.initializer.remove(constants[name])
    model.ir_version = _IR_VERSION
    for entry in model.opset_import:
        if not entry.domain:
            entry.version = OPSET
    try:
        checker.check_model(model)
    except checker.ValidationError as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"This model cannot be written in ONNX opset {OPSET}, which Fiji needs ({cause}). "
            "Export it as an .onnx file, or train with --model unet."
        ) from None
