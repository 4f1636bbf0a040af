"""Check that an exported ONNX file gives the same answers as its run.

    python benchmarks/cameras/export_agreement.py RUN DATA PHOTOS --out runs/exported

DATA is the data that RUN was trained on; `evaluate` scores the ONNX file on it. The manual's
example program, which does not use PyTorch, labels the non-square images under PHOTOS.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

import scotopic
from scotopic.data.io.formats.decode import ImageFile, probe
from scotopic.data.io.walk import files_under, is_image

MANUAL = Path(__file__).parents[2] / "docs/prediction.md"
NO_TORCH = "import sys; sys.modules['torch'] = None\n"


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare an exported model with its run.")
    for name in ("run", "data", "photos"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    model = given.out / "model.onnx"
    print(f"Largest difference at export: {scotopic.export(given.run, model, overwrite=True):.1e}")

    files = filter(is_image, files_under(given.photos))
    oblong = [file for file in files if len(set(probe(ImageFile(file), None)[0][1:])) > 1]
    example = NO_TORCH + re.findall("```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[0]
    lines = subprocess.check_output([sys.executable, "-c", example, model, *oblong], text=True)
    pairs = zip(lines.splitlines(), scotopic.predict(given.run, oblong), strict=True)
    same = sum(line.split("\t")[1] == row.label for line, row in pairs)
    print(f"The example gives predict's label for {same} of {len(oblong)} photographs.")

    found = scotopic.evaluate(model, given.data, given.out / "scores", overwrite=True)["test"]
    for name, own in scotopic.Run(given.run).results["test"]["groups"].items():
        print(
            f"{name}: {own['value']:.4f} in the run, {found['groups'][name]['value']:.4f} as ONNX"
        )


if __name__ == "__main__":
    main()
