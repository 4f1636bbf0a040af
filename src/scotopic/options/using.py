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
            description="The share of the trusted labels that should be right. Default: 0.95.",
        ),
    ],
    "top": Annotated[
        int, Field(ge=1, description="Give this many of the likeliest labels. Default: 1.")
    ],
    "every": Annotated[
        float,
        Field(
            gt=0,
            description="The seconds between a clip's frames. Default: 1, or less in a short clip.",
        ),
    ],
    "min_detection": Annotated[
        float,
        Field(
            ge=0,
            le=1,
            description="Pass over a detector's boxes with less confidence. Default: for "
            "MegaDetector what its file recommends, or 0.2; for others, 0.",
        ),
    ],
    "detector_classes": Annotated[
        list[str],
        Field(
            min_length=1,
            description="The detector's categories whose boxes the model labels. Others keep their "
            "category. Default: all; or if there is `animal`, that and the model's own classes.",
        ),
    ],
    "bursts": Annotated[
        float,
        Field(
            ge=0,
            allow_inf_nan=False,
            description="Give one verdict to the frames that a camera took at most this many "
            "seconds apart, by their EXIF times.",
        ),
    ],
    "burst_column": Annotated[
        str, Field(description="Give one verdict to the frames that share a value in this column.")
    ],
    "sort": Annotated[
        str, Field(description="Copy the files into this new folder, under one for each label.")
    ],
}

REVIEW_OPTIONS: OptionTypes = {
    "unlabelled": COMMON_OPTIONS["unlabelled"],
    "count": Annotated[
        int, Field(ge=1, description="How many unlabelled frames to offer. Default: 50.")
    ],
    "report_by": COMMON_OPTIONS["report_by"],
    **{
        name: kind
        for name, kind in DATA_OPTIONS.items()
        if name not in ("image_size", "group", "target_column", "keep_proportions")
    },
}
