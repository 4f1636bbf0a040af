"""The types of what `scotopic.review` returns."""

from typing import TypedDict


class ReviewedImage(TypedDict):
    path: str
    label: str  # The label that it has now; empty for an unlabelled frame.
    suggestion: str  # The likeliest other class, or the prediction for an unlabelled frame.


class SliceMistakes(TypedDict):
    """The model's mistakes in one slice of the images that did not train it."""

    count: int  # The number of images.
    wrong: int


class ReviewResults(TypedDict):
    """The result of `scotopic.review`."""

    summary: str
    wrong_labels: list[ReviewedImage]  # The most doubtful first.
    near_copies: list[list[str]]  # The paths in each set of near copies.
    slices: dict[str, SliceMistakes]  # By title, with the highest error rate first.
    to_label: list[ReviewedImage]  # The unlabelled frames to label next.
