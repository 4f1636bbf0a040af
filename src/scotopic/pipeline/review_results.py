"""The types of what `scotopic.review` returns."""

from typing import TypedDict


class ReviewedImage(TypedDict):
    """An image that the review lists, with its current label and the suggested one."""

    path: str
    label: str  # The label that it has now; empty for an unlabelled frame.
    suggestion: str  # The likeliest other class, or the prediction for an unlabelled frame.


class SliceMistakes(TypedDict):
    """The number of the model's mistakes in one slice of the held-out images."""

    count: int  # The number of images.
    wrong: int  # The number of them that the model got wrong.


class ReviewResults(TypedDict):
    """The result of `scotopic.review`."""

    summary: str
    wrong_labels: list[ReviewedImage]  # The most doubtful first.
    near_copies: list[list[str]]  # The paths in each set of near copies.
    slices: dict[str, SliceMistakes]  # By title, with the highest error rate first.
    to_label: list[ReviewedImage]  # The unlabelled frames to label next.
