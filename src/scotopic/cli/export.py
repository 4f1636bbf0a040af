"""The `scotopic export` command, which writes a model that runs without scotopic."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.cli.parsing import ALLOW_CODE, optional, parse, positional, required, switch
from scotopic.options.export import FORMATS, resolve_destination
from scotopic.status import Heartbeat, phase

FIELDS = {
    "run": positional(Path, "RUN", "A run folder, or its model.safetensors."),
    "out": required(Path, "FILE", "The file to write: NAME.onnx, or NAME.zip for a package."),
    "format": optional(
        str,
        "|".join(FORMATS),
        "The file format. onnx writes an ONNX model, and bioimageio writes a restorer as a "
        "bioimage.io package. Default: chosen by the suffix of --out.",
    ),
    "int8": switch("Store a classifier in 8 bits, if it keeps its accuracy by day and at night."),
    "int4": switch("Store a dinov2 classifier in 4 bits: half the size of --int8, and as fast."),
    "data": optional(
        Path, "DATA", "Labelled images for checking --int8 or --int4. Default: the run's own data."
    ),
    "overwrite": switch("Replace the file."),
    "allow_code": ALLOW_CODE,
}


def run(arguments: Sequence[str]) -> None:
    """Run `scotopic export`, and print how closely the exported model agrees with PyTorch.

    For an ONNX file, also measure and print its size and latency.
    """
    values = parse("export", FIELDS, arguments)
    path, format = resolve_destination(values["out"], values["format"])
    from scotopic.api.export import describe_size_and_latency, export

    with Heartbeat(shown=True), phase("Exporting the model"):
        difference = export(**values)
    is_quantized = values["int8"] or values["int4"]
    agreeing = "Before quantizing, onnxruntime" if is_quantized else "onnxruntime"
    print(f"{agreeing} agrees with PyTorch to within {difference:.1e}.\nModel: {path}")
    if format == "onnx":
        print(describe_size_and_latency(values["run"], path))
    else:
        print("It names no author or licence. Add them to its rdf.yaml before you share it.")
