"""`scotopic export`."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.api.export import export
from scotopic.cli.parsing import ALLOW_CODE, parse, positional, required, switch

FIELDS = {
    "run": positional(Path, "RUN", "A run folder, or its model.safetensors."),
    "out": required(Path, "FILE.onnx", "The file to write."),
    "overwrite": switch("Replace the file."),
    "allow_code": ALLOW_CODE,
}


def run(arguments: Sequence[str]) -> None:
    values = parse("export", FIELDS, arguments)
    difference = export(**values)
    print(f"onnxruntime agrees with PyTorch to within {difference:.1e}.\nModel: {values['out']}")
