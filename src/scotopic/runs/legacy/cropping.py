"""Recover how a format 1 model's images were cropped, which that format did not record."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.cropping import Cropping, cropping_in
from scotopic.data.datasets.layouts.manifest import list_manifest
from scotopic.data.datasets.layouts.manifest_search import is_manifest
from scotopic.data.io.images import FileImages
from scotopic.errors import InputError
from scotopic.options.checks import Options
from scotopic.options.data import data_options
from scotopic.runs.legacy.reading import reading_as


def cropping_from_data(
    document: Mapping[str, object], data: str, options: Options
) -> Cropping | None:
    """Return how the manifest at the path `data` crops the images that a model trained on.

    `document` is the model's metadata, and `options` are its options for reading data. Return None
    unless the model is in format 1 and the manifest still exists and has boxes.
    """
    if document.get("format") != 1 or not data:
        return None
    with suppress(InputError), reading_as(1):
        context = LoadContext(data_options({**options, "skip_unreadable": True}))
        if is_manifest(Path(data), context):
            train = list_manifest(Path(data), context).get("train")
            if train and isinstance(train.images, FileImages):
                return cropping_in(train.images.files, train.images.axes)
    return None
