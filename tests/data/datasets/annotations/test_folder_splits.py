import pytest

from helpers import labels_of


@pytest.mark.parametrize(
    ("labels", "wanted"),
    [
        (
            {"all/a": "cat", "all/b": "dog", "test/c": "cat"},
            {"train": ["cat", "dog"], "test": ["cat"]},
        ),
        ({"invalid/a": "bad", "valid/b": "good"}, {"train": ["bad", "good"]}),
    ],
)
def test_a_lone_folder_with_a_splits_name_is_held_out_unless_it_is_a_class(scene, labels, wanted):
    scene.frames(*(f"{name}.png" for name in labels))
    rows = (f"{name}.png,{label}" for name, label in labels.items())
    path = scene.write("labels.csv", "\n".join(["path,label", *rows]))
    assert {name: labels_of(split) for name, split in scene.splits(path).items()} == wanted
