"""`scotopic export`."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.cli.parsing import ALLOW_CODE, optional, parse, positional, required, switch
from scotopic.options.export import FORMATS, destination

FIELDS = {
    "run": positional(Path, "RUN", "A run folder, or its model.safetensors."),
    "out": required(Path, "FILE", "The file to write: NAME.onnx, or NAME.zip for a package."),
    "format": optional(
        str,
        "|".join(FORMATS),
        "bioimageio packs a restorer for Fiji, napari and ilastik. Default: by the name of --out.",
    ),
    "int8": switch("Store a classifier in 8 bits, if it keeps its accuracy by day and at night."),
    "data": optional(Path, "DATA", "For --int8: labelled images. Default: the run's own."),
    "overwrite": switch("Replace the file."),
    "allow_code": ALLOW_CODE,
}


def run(arguments: Sequence[str]) -> None:
    values = parse("export", FIELDS, arguments)
    path, format = destination(values["out"], values["format"])
    from scotopic.api.export import cost_of, export

    difference = export(**values)
    agreeing = "In float32, onnxruntime" if values["int8"] else "onnxruntime"
    print(f"{agreeing} agrees with PyTorch to within {difference:.1e}.\nModel: {path}")
    if format == "onnx":
        print(cost_of(values["run"], path))
    else:
        print("It names no author or licence. Add them to its rdf.yaml before you share it.")
