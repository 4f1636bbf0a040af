"""Detect whether a path holds an object detector's output, and in which format."""

import re
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.datasets.detections.boxes import DetectionsFile
from scotopic.data.datasets.detections.coco_results import CocoResultsFile
from scotopic.data.datasets.detections.megadetector import MegaDetectorFile
from scotopic.data.datasets.detections.yolo_predictions import YoloPredictions, is_folder_of_lines
from scotopic.data.datasets.manifests.files import ends_of, suffix_of


def format_of(path: Path) -> type[DetectionsFile] | None:
    """Return the reader class for the detector's output at `path`, or None if it is not one."""
    if is_folder_of_lines(path):
        return YoloPredictions
    ends = ends_of(path) if suffix_of(path) == ".json" else ""
    keys = set(re.findall(r'"(\w+)"\s*:', ends))
    if ends.startswith("["):
        return CocoResultsFile if {"image_id", "bbox", "score"} <= keys else None
    is_batch = "detection_categories" in keys or {"images", "file", "detections"} <= keys
    return MegaDetectorFile if is_batch else None


def read_detections(path: Path, context: LoadContext) -> DetectionsFile | None:
    """Read the detector's output at `path`, or return None if `path` is something else."""
    # A detector that finds nothing writes an empty list, which has no keys to be recognised by.
    is_empty_list = suffix_of(path) == ".json" and re.match(r"\[\s*]", ends_of(path))
    reader = CocoResultsFile if is_empty_list else format_of(path)
    return reader(path, context) if reader else None
