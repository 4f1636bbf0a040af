"""The `scotopic predict` command, which applies a trained model to files."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.cli.parsing import (
    ALLOW_CODE,
    flag_from_annotation,
    option,
    parse,
    positional,
    required,
    switch,
)
from scotopic.options.predict_and_review import PREDICT_OPTIONS

FIELDS = {
    "run": positional(
        Path, "RUN", "A run folder, its model.safetensors, or an exported .onnx file."
    ),
    "paths": positional(
        list[Path],
        "PATH...",
        "Images, videos, folders, manifests, annotation exports, or an object detector's output.",
    ),
    "out": required(
        Path,
        "FILE.csv|DIR",
        "Where to write the results: a CSV file or a folder for labels, a .json file for a "
        "detector's output with labels added, or a folder for restored images.",
    ),
    **{name: flag_from_annotation(name, kind) for name, kind in PREDICT_OPTIONS.items()},
    "probabilities": switch("Add a column p_CLASS with each class's probability."),
    "link": switch("With --sort, make symbolic links in place of copies."),
    "float32": switch("Write all restored images as floats, even 8-bit pictures, and never clip."),
    "keep_dtype": switch("Round restored images to their own integer type, which loses precision."),
    "ood_score": switch(
        "Add a column with an out-of-distribution score, for research. It is a label-free variant "
        "of SharpDRO's score, not the one in the paper. To find unusual images, use the reason "
        "column instead."
    ),
    "overwrite": switch("Replace existing results: the table of labels, or the restored images."),
    "allow_code": ALLOW_CODE,
    "white_level": option(
        "white_level",
        "The pixel value that represents full white in these files. Default: the run's.",
    ),
    "box_columns": option(
        "box_columns",
        "The manifest columns that hold bounding boxes, as for train. Give none if the images "
        "are already cropped to their objects.",
    ),
    "path_column": option("path_column"),
    "image_root": option("image_root"),
    "axes": option("axes"),
    "hdf5_dataset": option("hdf5_dataset"),
    "device": option("device"),
}


def run(arguments: Sequence[str]) -> None:
    """Run `scotopic predict`: apply the model to the files, write the results, and summarise."""
    values = parse("predict", FIELDS, arguments)
    from scotopic.api.predictor import Predictor, predict_and_print

    paths, out, overwrite = map(values.pop, ("paths", "out", "overwrite"))
    predict_and_print(Predictor(**values), paths, out, overwrite=overwrite)
