"""Files from one source stay in one split, and names alone join nothing."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import ExifTags, Image

import scotopic
from scotopic.data.datasets.dataset import RELATED
from scotopic.data.datasets.groups import split_unit_column, split_unit_ids
from scotopic.data.splits.capture_times import exif_times, times_in_names
from scotopic.data.splits.related import with_related

from helpers import UNTRIED, plan, read_splits

SOURCES, FILES = 30, 4
START = datetime(2024, 2, 28, 23, 59, 55)


def scene(rng, side=24):
    """Make a smooth random picture."""
    coarse = rng.integers(0, 256, (5, 5, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((side, side), Image.BICUBIC)


def copies(rng):
    """Make a picture, and versions of it that are too different to count as near-duplicates."""
    picture = scene(rng)
    dimmed = picture.crop((2, 3, 24, 24)).resize((24, 24)).point(lambda value: value * 0.6)
    turns = (Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.ROTATE_90)
    return [picture, *map(picture.transpose, turns), dimmed]


def tiles(rng):
    """Make pictures that share only a tint."""
    tint = rng.uniform(0.4, 1, 3)
    return [Image.fromarray((np.asarray(scene(rng)) * tint).astype(np.uint8)) for _ in range(FILES)]


def strangers(rng):
    return [scene(rng) for _ in range(FILES)]


def moment(source, index):
    """Return a capture time. Frames are 4 s apart, in bursts that cross a minute, hour or day."""
    return START + timedelta(minutes=20 * source, seconds=4 * index)


def digest(*numbers):
    return np.random.default_rng(numbers).bytes(8).hex()


def write(root, make, name, sources=range(SOURCES), label=None, exif=False, seed=0):
    """Write the files of each source, and return the source of each path."""
    source_of = {}
    for source in sources:
        for index, image in enumerate(make(np.random.default_rng([seed, source]))):
            folder = label(source, index) if label else "ab"[source % 2]
            path = root / folder / f"{name(source, index)}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            tags = Image.Exif()
            if exif:
                taken = f"{moment(source, index):%Y:%m:%d %H:%M:%S}"
                tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
            image.save(path, quality=95, exif=tags)
            source_of[str(path)] = source
    return source_of


def related_sets(root):
    split = with_related(read_splits(root)["train"], ())
    return dict(zip(split.paths(), split.columns.get(RELATED, range(len(split))), strict=True))


def assert_same_partition(set_of, expected):
    both = {(set_of[path], source) for path, source in expected.items()}
    assert len(both) == len(set(expected.values())) == len({set_of[path] for path in expected})


COPY_NAMES = {
    "suffixes": lambda n, i: f"img{n}" + ["", "_flip", "_rot90", "_aug0"][i],
    "prefixes": lambda n, i: f"aug_{i}_img{n}",
    "both ends": lambda n, i: [f"img{n}", f"img{n}_flip", f"aug_3_img{n}", f"x_img{n}_dark_2"][i],
    "Roboflow": lambda n, i: f"{['', 'my-', 'my-old-'][n % 3]}img{n}_jpg.rf.{digest(n, i)}",
    "Finder": lambda n, i: f"IMG_{n:04}" + ["", " copy", " copy 2", " (1)"][i],
    "no separator": lambda n, i: f"{n}{'abcd'[i]}",
    "a folder for each change": lambda n, i: f"{['raw', 'flip', 'turn', 'dark'][i]}/{n}",
    "words": lambda n, i: f"{chr(103 + n // 6)}{chr(103 + n % 6)}-{['raw', 'h', 'r', 'dim'][i]}",
}
TILE_NAMES = {
    "coordinates": lambda n, i: f"slide{n}_x{i // 2 * 256}_y{i % 2 * 256}",
    "boxes": lambda n, i: f"{n:05}_{i}",
    "box first": lambda n, i: f"crop{i}_photo{n}",
    "rides": lambda n, i: f"{digest(n)}_{digest(n, i // 2 + 1)}_{i}",
    "folders": lambda n, i: f"{digest(n)}/{digest(n, i + 1)}",
    "timestamps": lambda n, i: f"IMG_{moment(n, i):%Y%m%d_%H%M%S}",
    "Unix times": lambda n, i: f"{(moment(n, i) - datetime(1970, 1, 1)).total_seconds():.0f}123",
}


@pytest.mark.parametrize("scheme", COPY_NAMES)
def test_augmented_copies_form_one_set(tmp_path, scheme):
    source_of = write(tmp_path, copies, COPY_NAMES[scheme])
    assert_same_partition(related_sets(tmp_path), source_of)


@pytest.mark.parametrize("scheme", TILE_NAMES)
def test_tiles_crops_and_frames_form_one_set(tmp_path, scheme):
    source_of = write(tmp_path, tiles, TILE_NAMES[scheme])
    assert_same_partition(related_sets(tmp_path), source_of)


def test_crops_of_one_photograph_are_joined_across_classes(tmp_path):
    source_of = write(tmp_path, tiles, TILE_NAMES["rides"], label=lambda n, i: "ab"[i // 2])
    assert_same_partition(related_sets(tmp_path), source_of)


@pytest.mark.parametrize("slides", [4, 6, 8])
def test_a_few_slides_are_tested_whole(tmp_path, slides):
    def sixteen_tiles(rng):
        tint = rng.uniform(0.3, 1, 3)
        return [
            Image.fromarray((np.asarray(scene(rng)) * tint).astype(np.uint8)) for _ in range(16)
        ]

    source_of = write(
        tmp_path, sixteen_tiles, lambda n, i: f"slide{n}_x{i // 4}_y{i % 4}", range(slides)
    )
    run = plan(tmp_path, UNTRIED)
    trained, tested = (
        {source_of[path] for path in split.paths()} for split in (run.train, run.test.split)
    )
    assert not trained & tested


def test_exif_times_join_a_burst_whose_names_only_count(tmp_path):
    source_of = write(tmp_path, tiles, lambda n, i: f"IMG_{n * FILES + i:04}", exif=True)
    assert_same_partition(related_sets(tmp_path), source_of)


@pytest.mark.parametrize("scheme", COPY_NAMES | TILE_NAMES)
def test_no_naming_scheme_joins_unrelated_pictures(tmp_path, scheme):
    write(tmp_path, strangers, (COPY_NAMES | TILE_NAMES)[scheme], exif=True)
    assert len(set(related_sets(tmp_path).values())) == SOURCES * FILES


def test_counters_stay_apart_beside_files_that_are_related(tmp_path):
    source_of = write(tmp_path, copies, COPY_NAMES["suffixes"])
    for seed, counter in enumerate(["images ({})", "IMG_9{:03}", "download-{}"], 1):
        names = [counter.format(number) for number in range(6 * FILES)]
        paths = write(
            tmp_path, strangers, lambda n, i, names=names: names[n * FILES + i], range(6), seed=seed
        )
        source_of |= {path: path for path in paths}
    assert_same_partition(related_sets(tmp_path), source_of)


def test_classes_that_number_their_sources_alike_stay_apart(tmp_path):
    source_of = write(tmp_path, tiles, lambda n, i: f"{n // 2}_{i}")
    assert_same_partition(related_sets(tmp_path), source_of)


def test_a_single_copy_is_found(tmp_path):
    write(tmp_path, strangers, lambda n, i: f"IMG_{n * FILES + i:04}")
    with Image.open(tmp_path / "a/IMG_0008.jpg") as image:
        image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(tmp_path / "a/IMG_0008 copy.jpg")
    set_of = related_sets(tmp_path)
    assert len(set(set_of.values())) == SOURCES * FILES
    assert set_of[str(tmp_path / "a/IMG_0008.jpg")] == set_of[str(tmp_path / "a/IMG_0008 copy.jpg")]


def test_no_source_is_in_two_splits(tmp_path):
    source_of = write(tmp_path, copies, COPY_NAMES["both ends"])
    run = plan(tmp_path, UNTRIED)
    splits = (run.train, run.val.split, run.test.split)
    assert sum(len({source_of[path] for path in split.paths()}) for split in splits) == SOURCES


def test_training_sets_are_found_when_all_splits_are_given(tmp_path):
    for seed, split in enumerate(("train", "val", "test")):  # Each numbers its files from 0.
        write(tmp_path / split, tiles, TILE_NAMES["boxes"], seed=seed)
    train = plan(tmp_path, UNTRIED).train
    assert split_unit_ids(train, split_unit_column(train, None)).unique(return_counts=True)[
        1
    ].tolist() == ([FILES] * SOURCES)


def move_to_test(root, source_of, sources):
    """Move the last file of each of the `sources` from the training split to a test split."""
    for path in {source: path for path, source in source_of.items() if source in sources}.values():
        target = root / "test" / (root / path).relative_to(root / "train")
        target.parent.mkdir(parents=True, exist_ok=True)
        (root / path).rename(target)


def test_training_loses_its_copies_of_given_test_images_or_stops(tmp_path):
    source_of = write(tmp_path / "train", copies, COPY_NAMES["Roboflow"])
    move_to_test(tmp_path, source_of, range(6))
    assert min(source_of[path] for path in plan(tmp_path, UNTRIED).train.paths()) == 6
    move_to_test(tmp_path, source_of, range(6, SOURCES))
    with pytest.raises(scotopic.InputError, match="have files from the same sources"):
        plan(tmp_path, UNTRIED)


def test_given_splits_that_share_most_of_their_sources_get_a_warning(tmp_path):
    source_of = write(tmp_path / "train", tiles, TILE_NAMES["coordinates"])
    move_to_test(tmp_path, source_of, range(SOURCES))
    assert "the test scores are too high" in " ".join(plan(tmp_path, UNTRIED).notes)


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y%m%d%H%M%S",
        "cam2_%Y-%m-%dT%H-%M-%S",
        "Shot %Y-%m-%d at %H.%M.%S",
        "PXL_%Y%m%d_%H%M%S123",
        "%d.%m.%Y %Hh%Mm%Ss",
        "%y%m%d_%H%M%S",
    ],
)
def test_timestamps_are_read_from_names(pattern):
    times = times_in_names([moment(1, index).strftime(pattern) for index in (0, 3)])
    assert np.diff(times["seconds"]).tolist() == [12]
    assert times["camera"][0] == times["camera"][1]


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_exif_times_are_read_and_damage_is_ignored(tmp_path, suffix):
    tags = Image.Exif()
    tags[ExifTags.Base.DateTime] = "1970:01:01 00:01:05"
    scene(np.random.default_rng(0)).save(whole := tmp_path / f"whole.{suffix}", exif=tags)
    (cut := tmp_path / f"cut.{suffix}").write_bytes(whole.read_bytes()[:14])
    np.testing.assert_equal(exif_times([str(whole), str(cut)])["seconds"], [65, np.nan])
