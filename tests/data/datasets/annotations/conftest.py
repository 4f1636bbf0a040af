"""A fixture with an image whose objects are known, against which crops are checked."""

import json

import numpy as np
import pytest
from PIL import Image

from helpers import labels_of, load_context, read_splits


class Scene:
    """A helper that writes test images and label files, and reads them back as a dataset.

    Each image has 40×20 pixels. The cat fills the box (4, 2, 12, 10) with the value 100, and the
    dog fills (20, 10, 28, 18) with 200.
    """

    CAT, DOG = ("cat", (8, 8), {100}), ("dog", (8, 8), {200})

    def __init__(self, root):
        self.root, self.pixels = root, np.zeros((20, 40), np.uint8)
        self.pixels[2:10, 4:12], self.pixels[10:18, 20:28] = 100, 200

    def frames(self, *names, pixels=None, **saving):
        """Save the test image, or `pixels`, as a PNG file under each of `names`."""
        for name in names:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            image = Image.fromarray(self.pixels if pixels is None else pixels)
            image.save(self.root / name, "PNG", **saving)

    def write(self, name, content):
        """Write `content` to the file `name`, as JSON unless it is text, and return the path."""
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        (self.root / name).write_text(text, "utf-8")
        return self.root / name

    def splits(self, name="", **options):
        self.context = load_context(**options)
        return read_splits(self.root / name, self.context)

    def crops(self, name="", **options):
        """Return, by split, each crop's label, its height and width, and its set of values."""
        found = {}
        for title, split in self.splits(name, **options).items():
            images = split.store.images
            shapes = [images.header(row)[0] for row in split.rows]
            found[title] = [
                (label, shape[1:], {*images.image(row, shape).ravel().tolist()})
                for row, label, shape in zip(split.rows, labels_of(split), shapes, strict=True)
            ]
        return found

    def boxes(self, name="", **options):
        """List the training boxes as they were read, before they are rounded to pixels."""
        return [file.box[:4] for file in self.splits(name, **options)["train"].store.images.files]

    def noted(self, words):
        """Return whether a note from the latest read contains `words`."""
        return any(words in note for note in self.context.notes)


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)
