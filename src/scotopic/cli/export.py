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
    "overwrite": switch("Replace the file."),
    "allow_code": ALLOW_CODE,
}


def run(arguments: Sequence[str]) -> None:
    values = parse("export", FIELDS, arguments)
    path, format = destination(values["out"], values["format"])
    from scotopic.api.export import export

    difference = export(**values)
    print(f"onnxruntime agrees with PyTorch to within {difference:.1e}.\nModel: {path}")
    if format == "bioimageio":
        print("It names no author or licence. Add them to its rdf.yaml before you share it.")
