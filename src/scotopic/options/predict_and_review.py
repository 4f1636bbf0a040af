"""The options of `predict` and `review`."""

from typing import Annotated

from pydantic import Field

from scotopic.options.checks import OptionTypes
from scotopic.options.data import DATA_OPTIONS
from scotopic.options.train import COMMON_OPTIONS

PREDICT_OPTIONS: OptionTypes = {
    "min_precision": Annotated[
        float,
        Field(
            ge=0.5,
            lt=1,
            description="The fraction of the labels marked as trusted that should be "
            "correct. A higher value marks fewer labels as trusted. Default: 0.95.",
        ),
    ],
    "top": Annotated[
        int,
        Field(
            ge=1,
            description="How many of the most probable labels to list for each image. Default: 1.",
        ),
    ],
    "every": Annotated[
        float,
        Field(
            gt=0,
            description="For videos: classify one frame every this many seconds. Default: "
            "1, or less for a short video.",
        ),
    ],
    "min_detection": Annotated[
        float,
        Field(
            ge=0,
            le=1,
            description="For an object detector's output: skip boxes whose confidence is "
            "below this. Default: for MegaDetector, the threshold that its file "
            "recommends, or else 0.2; for other detectors, 0.",
        ),
    ],
    "detector_classes": Annotated[
        list[str],
        Field(
            min_length=1,
            description="For an object detector's output: classify only the boxes of "
            "these categories. Other boxes keep the detector's category. Default: all "
            "categories; or, if the detector has the category animal, that one and the "
            "model's own classes.",
        ),
    ],
    "bursts": Annotated[
        float,
        Field(
            ge=0,
            allow_inf_nan=False,
            description="Group the frames that one camera took at most this many seconds "
            "apart, according to their EXIF times, and give each such burst one overall "
            "label.",
        ),
    ],
    "burst_column": Annotated[
        str,
        Field(
            description="Group the frames that share a value in this manifest column, and "
            "give each such burst one overall label."
        ),
    ],
    "sort": Annotated[
        str,
        Field(
            description="Copy the files into this new folder, with a subfolder for each "
            "predicted label."
        ),
    ],
}

REVIEW_OPTIONS: OptionTypes = {
    "unlabelled": COMMON_OPTIONS["unlabelled"],
    "count": Annotated[
        int,
        Field(
            ge=1, description="How many unlabelled frames to suggest for labelling. Default: 50."
        ),
    ],
    "report_by": COMMON_OPTIONS["report_by"],
    **{
        name: kind
        for name, kind in DATA_OPTIONS.items()
        if name not in ("image_size", "group", "target_column", "keep_proportions")
    },
}
