"""The options of `denoise`."""

from typing import Annotated

from pydantic import Field

from scotopic.options.checks import OptionTypes
from scotopic.options.data import DATA_OPTIONS

DENOISE_OPTIONS: OptionTypes = {
    "budget": Annotated[
        float,
        Field(
            gt=0,
            allow_inf_nan=False,
            description="Roughly how many seconds to spend on each file. More time gives "
            "a better result. Default: a few seconds, or as long as one pass over the "
            "file takes.",
        ),
    ],
    "seed": Annotated[int, Field(ge=0, lt=2**63, description="The random seed. Default: 0.")],
    **{name: DATA_OPTIONS[name] for name in ("axes", "hdf5_dataset")},
}
