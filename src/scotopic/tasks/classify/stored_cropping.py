"""How a saved model's training images were cropped."""

from contextlib import suppress
from pathlib import Path

from scotopic.data.annotations.cropping import Cropping, cropping_in
from scotopic.data.context import LoadContext
from scotopic.data.images import FileImages
from scotopic.data.layouts.manifest import is_manifest, list_manifest
from scotopic.errors import InputError
from scotopic.options.data import data_options
from scotopic.runs.models import SavedModel, run_record
from scotopic.tasks.classify.blueprint import Blueprint


def stored_cropping(saved: SavedModel[Blueprint]) -> Cropping | None:
    """As recorded; or for a model of format 1, from the table that it trained on."""
    if saved.document.get("cropping"):
        return saved.entry("cropping", Cropping)
    with suppress(InputError):
        if saved.document.get("format") == 1 and (data := run_record(saved.path).data):
            context = LoadContext(data_options(saved.data_options | {"skip_unreadable": True}))
            if is_manifest(Path(data), context):
                train = list_manifest(Path(data), context).get("train")
                if train and isinstance(train.images, FileImages):
                    return cropping_in(train.images.files, train.images.axes)
    return None
