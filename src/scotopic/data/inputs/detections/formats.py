"""Tell a detector's file from other files."""

import re
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests.files import ends_of, suffix_of
from scotopic.data.inputs.detections.boxes import DetectionsFile
from scotopic.data.inputs.detections.coco_results import CocoResultsFile
from scotopic.data.inputs.detections.megadetector import MegaDetectorFile


def read_detections(path: Path, context: LoadContext) -> DetectionsFile | None:
    """Read `path` if it is a detector's file."""
    ends = ends_of(path) if suffix_of(path) == ".json" else ""
    keys = set(re.findall(r'"(\w+)"\s*:', ends))
    if ends.startswith("["):
        return CocoResultsFile(path, context) if {"image_id", "bbox", "score"} <= keys else None
    if "detection_categories" in keys or {"images", "file", "detections"} <= keys:
        return MegaDetectorFile(path, context)
    return None
