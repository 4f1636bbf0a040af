"""Read what `export` has stored in an ONNX file. This needs no torch."""

import json
from pathlib import Path
from typing import Any

from scotopic.errors import InputError
from scotopic.models.onnx_session import METADATA_KEY, OnnxSession
from scotopic.runs.files import check_format


def opened_export(path: Path) -> tuple[OnnxSession, dict[str, Any]]:
    """Open an ONNX file that `export` wrote, and return its session and its model description.

    Raises InputError if another program wrote the file.
    """
    session = OnnxSession(path)
    if (document := read_document(session, path)) is None:
        raise InputError(
            f"{path} was not written by scotopic export, so its classes and inputs are unknown. "
            "Give a run folder; scotopic evaluate takes a model from elsewhere."
        )
    return session, document


def read_document(session: OnnxSession, path: Path) -> dict[str, Any] | None:
    """Return the description of the model that `export` stored as JSON in the file's metadata.

    Returns None if another program wrote the file. `path` is only for error messages.
    """
    if METADATA_KEY not in session.metadata:
        return None
    try:
        document = dict(json.loads(session.metadata[METADATA_KEY]))
    except (TypeError, ValueError):
        raise InputError(f"The metadata of {path} is damaged. Export it again.") from None
    check_format(document.pop("format", None), path)
    return document
