"""Format 1 did not record how a model's images were cropped, so its data must tell."""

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
    """Read the table at `data` that the model trained on, if it is still there."""
    if document.get("format") != 1 or not data:
        return None
    with suppress(InputError), reading_as(1):
        context = LoadContext(data_options({**options, "skip_unreadable": True}))
        if is_manifest(Path(data), context):
            train = list_manifest(Path(data), context).get("train")
            if train and isinstance(train.images, FileImages):
                return cropping_in(train.images.files, train.images.axes)
    return None
