import imagecodecs
import numpy as np
import pytest
import tifffile
import torch

import scotopic
from scotopic.data.io import cache
from scotopic.tasks.restore.data.patches import Patches
from scotopic.tasks.restore.data.sources import list_pairs, read_pairs
from scotopic.tasks.restore.planning import plan as plan_pairs

from helpers import load_context, pairs, write_pairs

INPUTS, TARGETS = pairs()


def read(data, using=None, **options):
    using = using or load_context(**options)
    return read_pairs(list_pairs(data, using)[1], using)


def patches(data, **options):
    prepared = plan_pairs(data, options, progress=False)
    return Patches(prepared.train, prepared.options)


def write_table(root, header="input,target", row="input/{0}.png,target/{0}.png"):
    (root / "pairs.csv").write_text("\n".join([header, *map(row.format, range(7, -1, -1))]))
    return root / "pairs.csv"


def test_every_layout_gives_the_same_pairs(tmp_path, monkeypatch):
    expected = read((INPUTS, TARGETS))["train"]
    for index in range(8):
        first, second = expected.pixels(index)
        assert (TARGETS[(first == INPUTS).all((1, 2))] == second).all()
    folders = write_pairs(tmp_path / "a", INPUTS, TARGETS)
    for side, images in (("Inputs", INPUTS), ("Targets", TARGETS)):
        (tmp_path / "b" / side / "train").mkdir(parents=True)
        suffix = ".tif" if side == "Inputs" else ".tiff"
        tifffile.imwrite(tmp_path / "b" / side / f"train/stack{suffix}", images)
    items = list(zip(torch.tensor(INPUTS), torch.tensor(TARGETS), strict=True))
    for data in (
        folders,
        write_table(folders),
        tmp_path / "b",
        items,
        {"train": (INPUTS, TARGETS)},
    ):
        assert read(data)["train"].fingerprint() == expected.fingerprint()
    monkeypatch.setattr(cache, "FITS_IN_MEMORY", 10)
    mapped = read(folders)["train"]
    assert mapped.fingerprint() == expected.fingerprint()
    assert not mapped.inputs.values.flags.writeable


def test_every_file_without_a_partner_is_listed(tmp_path):
    root = write_pairs(tmp_path, INPUTS, TARGETS)
    (root / "input/1.png").unlink()
    (root / "target/5.png").unlink()
    with pytest.raises(scotopic.InputError, match=r"(?s)2 files have no partner.*5\.png.*1\.png"):
        read(root)
    using = load_context(skip_unreadable=True)
    assert len(read(root, using)["train"]) == 6
    assert len(using.problems[0].files) == 2


def test_unequal_and_damaged_pairs_are_listed_together(tmp_path):
    root = write_pairs(tmp_path, INPUTS, TARGETS)
    imagecodecs.imwrite(root / "target/2.png", TARGETS[2, 1:])
    (root / "input/3.png").write_bytes((root / "input/3.png").read_bytes()[:-30])
    (root / "target/4.png").unlink()
    np.save(root / "target/4.npy", np.full((20, 27), np.nan))
    with pytest.raises(scotopic.InputError) as error:
        read(root)
    for part in ("2.png has 27×19 pixels", "3.png: it is damaged", "4.npy holds NaN"):
        assert part in str(error.value)
    assert len(read(root, skip_unreadable=True)["train"]) == 5


def test_a_column_of_files_is_never_overlooked(tmp_path):
    table = write_table(write_pairs(tmp_path, INPUTS, TARGETS), "path,long exposure")
    with pytest.raises(scotopic.InputError, match="'long exposure'.*--target-column"):
        read(table)
    assert read(table, target_column="long exposure")["train"].paired
    assert not read(table, target_column="none")["train"].paired


def test_one_side_alone_is_not_taken_for_clean_images(tmp_path):
    (write_pairs(tmp_path, INPUTS, TARGETS) / "target").rename(tmp_path / ".hidden")
    with pytest.raises(scotopic.InputError, match="has input/, but not one folder of inputs and"):
        read(tmp_path)


def test_the_planes_of_a_stack_stay_in_one_split(tmp_path):
    for index in range(4):
        tifffile.imwrite(tmp_path / f"{index}.tif", pairs(5, seed=index)[1])
    prepared = plan_pairs(tmp_path, {"noisy": False}, progress=False)
    splits = prepared.train, prepared.val.split, prepared.test.split
    files = [{split.name(n).partition(",")[0] for n in range(len(split))} for split in splits]
    assert list(map(len, files)) == [2, 1, 1]


@pytest.mark.parametrize("side", [8, 32])  # The second is larger than the images.
def test_a_patch_and_its_target_are_cut_and_turned_alike(side):
    data = patches((INPUTS, 255 - INPUTS), patch_size=side)
    batches = list(data.batches(1))
    assert sum(map(len, batches)) == 6 * -(-20 * 27 // side**2)
    for batch in batches:
        assert batch.targets.shape[1:] == (1, side, side)
        torch.testing.assert_close(batch.views[0], 1 - batch.targets)
    assert not torch.equal(batches[0].targets, next(data.batches(2)).targets)


def test_clean_images_get_the_noise_of_their_severity():
    clean = np.full((20, 64, 64), 0.5, np.float32)
    data = patches(clean, corruption="gaussian_noise", ladder="cifar", patch_size=32, batch_size=80)
    (batch,) = data.batches(1)
    spreads = torch.tensor([0, 0.04, 0.06, 0.08, 0.09, 0.1])[batch.groups]
    torch.testing.assert_close(batch.views[0].std((1, 2, 3)), spreads, rtol=0.1, atol=0)
    assert (batch.targets == 0.5).all()
    assert len(batch.groups.unique()) == 6


def test_two_noisy_frames_change_places():
    frames = np.zeros((20, 16, 16), np.uint8), np.full((20, 16, 16), 255, np.uint8)
    (batch,) = patches(frames, noisy_targets=True, batch_size=64).batches(1)
    assert 0.2 < batch.targets.mean() < 0.8
    assert (batch.views[0][:, :1] + batch.targets == 1).all()


def test_each_side_has_its_own_white():
    deep, floats = INPUTS.astype(np.uint16) * 16, TARGETS.astype(np.float32) * 40
    train = plan_pairs((deep, floats), {}, progress=False).train
    assert tuple(levels.white for levels in train.levels) == pytest.approx(
        (4095 / 65535, floats.max()), rel=0.01
    )


def test_a_white_level_spares_the_side_that_is_in_other_units():
    deep = INPUTS.astype(np.uint16) * 4
    for targets in (TARGETS / np.float32(255), TARGETS.astype(np.uint16) * 257, TARGETS):
        train = plan_pairs((deep, targets), {"white_level": 1000}, progress=False).train
        assert tuple(levels.white for levels in train.levels) == (1000 / 65535, 1)
    for level in (1, 300):
        with pytest.raises(scotopic.InputError, match="does not suit.* and 228"):
            plan_pairs((INPUTS, TARGETS), {"white_level": level}, progress=False)


def test_test_images_in_other_units_take_the_models():
    test = tuple(side.astype(np.uint16) * 16 for side in pairs(2, seed=1))
    plan = plan_pairs({"train": (INPUTS, TARGETS), "test": test}, {}, progress=False)
    found = plan.test.split.images(torch.arange(2))[1]
    assert float(found.mean()) == pytest.approx(test[1].mean() / 4095, rel=1e-4)


def test_pairs_never_pass_for_clean_images(tmp_path):
    table = write_table(write_pairs(tmp_path, INPUTS, TARGETS), "file,iso", "input/{0}.png,100")
    table = table.rename(tmp_path / "metadata.csv")
    with pytest.raises(scotopic.InputError, match="metadata.csv lists no targets"):
        read(tmp_path)
    table.unlink()
    (tmp_path / "input").rename(tmp_path / "noisy")
    (tmp_path / "target").rename(tmp_path / "GT")
    assert read(tmp_path)["train"].paired
    assert len(read(tmp_path / "GT")["train"]) == 8
