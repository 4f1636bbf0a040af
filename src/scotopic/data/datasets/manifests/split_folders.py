"""Read the column in which a table records each image's split folder, such as `test_night`.

`review` writes this column, so that its table gives the same groups, and the same day and night
frames, as the folders that it was made from.
"""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from scotopic.data.datasets.dataset import UNGROUPED_FOLDER, Columns
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.names import split_named_in
from scotopic.options.data import FOLDER

_EARLIER_NAME = "folder"  # Tables from earlier releases of `review` use this name.
_REVIEW_COLUMNS = {"suggestion", "issue", _EARLIER_NAME}


def with_split_folders(columns: Columns, files: Sequence[ImageFile], split: str) -> Columns:
    """Return the `columns` of one `split`, with its folders recorded as for class folders.

    Several folders of a held-out split form groups, in which a blank cell stands for a folder with
    the split's own name. Otherwise the folders only tell day from night.
    """
    name = _EARLIER_NAME if _is_earlier_review(columns, files) else FOLDER
    if name not in columns or EARLIER_RULES.get():
        return columns
    others = {key: values for key, values in columns.items() if key != FOLDER}
    folders = np.where(columns[name] == "", split, columns[name])
    forms_groups = split != "train" and len(set(folders)) > 1
    return others | {FOLDER if forms_groups else UNGROUPED_FOLDER: folders}


def _is_earlier_review(columns: Columns, files: Sequence[ImageFile]) -> bool:
    """Return whether these are the `columns` of a review that calls the split folder `folder`.

    The user's own column may have that name too. So each cell that is filled in must be named like
    a split, and must be one of the folders above its file.
    """
    if FOLDER in columns or not columns.keys() >= _REVIEW_COLUMNS:
        return False
    filled = [pair for pair in zip(columns[_EARLIER_NAME], files, strict=True) if pair[0]]
    return bool(filled) and all(
        split_named_in(folder) and folder in PurePath(file.path).parts for folder, file in filled
    )
