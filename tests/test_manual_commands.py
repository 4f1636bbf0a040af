"""The manual's command lines, run on tiny data under the names that it uses."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import tifffile

import scotopic
from scotopic.cli import main
from scotopic.cli.completion import arguments_by_command

from helpers import (
    CLASSES,
    EXPORTS,
    arrays,
    pairs,
    pictures,
    write_folders,
    write_manifest,
    write_pairs,
)

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))
}
LINES = [
    line
    for name, page in sorted(PAGES.items())
    if not name.startswith("docs/guide")  # `make guides` runs those.
    for block in re.findall("```sh\n(.*?)```", page, re.DOTALL)
    for line in re.findall(r"(?m)^(?:torchrun.* -m )?scotopic (.*)", block.replace("\\\n", ""))
]
COMMANDS = [*map(list, dict.fromkeys(tuple(shlex.split(line, comments=True)) for line in LINES))]
# Of two flags with one value, the later counts. The demo and the studies have tests of their own.
SHORTER = {
    "train": "--epochs 1",
    "compare": "--epochs 1 --seeds 0 --search 1",
    "diagnose": "--images 4 --measures sharpness --radii 0.05",
}


def example_method():
    programs = re.findall("```python\n(.*?)```", PAGES["docs/python.md"], re.DOTALL)
    return next(program for program in programs if "class Tilted" in program)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("manual")
    images, labels = pictures(12, (16, 16))
    classes = (*CLASSES[:1], "cat", "person")
    for name in ("photos", "new-photos"):
        write_folders(root / name, images, labels, classes)
    write_folders(root / "more-photos", *pictures(12, (16, 16), seed=1), classes)
    write_folders(root / "night-frames", pictures(4, (16, 16), seed=2)[0] // 6, [0] * 12)
    light = np.linspace(5, 100, 36).reshape(-1, 1, 1) + np.zeros((32, 32))
    for seed, name in enumerate(("frames", "second-exposures")):
        counts = np.random.default_rng(seed).poisson(light).astype(np.uint16)
        write_folders(root / name, 8 * counts, labels, classes)
    for name in ("photos/cat/1.png", "one-more.png"):
        shutil.copy(root / "photos/cat/012.png", root / name)
    columns = dict.fromkeys(("camera", "place"), np.arange(36) % 2)
    write_manifest(root, images, labels, **columns, patient=np.arange(36), time=np.arange(36) % 3)
    write_manifest(root / "waterbirds", images, labels, "metadata.csv", **columns)
    birds = root / "waterbirds/metadata.csv"
    birds.write_text(birds.read_text().replace("path,label", "img_filename,y"))
    table = (root / "labels.csv").read_text().replace("middle", "cat").replace("top", "person")
    (root / "labels.csv").write_text(table)
    (root / "names.txt").write_text("\n".join(classes))
    (root / "lab.py").write_text(example_method(), "utf-8")
    for name in ("pairs", "W2S"):
        write_pairs(root / name, *pairs())
    shutil.copytree(root / "pairs/input", root / "new-frames")
    tifffile.imwrite(root / "stack.tif", pairs(5, (40, 40))[0])
    tifffile.imwrite(root / "cell.tif", pairs(1, (64, 64))[0][0])
    np.save(root / "volume.npy", pairs(5, (40, 40))[0])
    np.savez(root / "cifar10-small.npz", **arrays())
    shutil.copytree(ROOT / "benchmarks", root / "benchmarks")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        assert main(["train", "photos", "--out", "runs/night", "--epochs", "1"]) == 0
        assert main(["train", "pairs", "--out", "runs/denoise", "--epochs", "1"]) == 0
    if EXPORTS:
        scotopic.export(root / "runs/night", root / "theirs.onnx")
        graph = onnx.load(root / "theirs.onnx")
        graph.ClearField("metadata_props")
        onnx.save(graph, root / "theirs.onnx")
    for copy in ("runs/erm", "runs/sharpdro", "runs/weather", "cmp/runs/{}/seed-0"):
        for method in ("erm", "sharpdro"):
            shutil.copytree(root / "runs/night", root / copy.format(method), dirs_exist_ok=True)
    return root


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_a_command_has_its_flags(words):
    known = arguments_by_command()[" ".join(words[: 1 + (words[0] == "study")])]
    assert {word for word in words if word.startswith("--")} <= {*known, "--lean"}


@pytest.mark.parametrize(
    "words", [w for w in COMMANDS if w[0] not in ("demo", "study")], ids=" ".join
)
def test_a_command_runs(words, folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    line = re.sub(r" --(budget|seeds)( \d+)+", "", " ".join(words))
    line = line.replace("rate 0.05", "rate 0.5")
    if ".onnx" in line and not EXPORTS:
        pytest.skip("needs onnxruntime and torch 2.7")
    words = [*line.split(), *SHORTER.get(words[0], "").split()]
    if words[:2] == ["train", "frames"]:  # Offline, so few images cannot vouch for a network.
        words += ["--model", "fast"]
    if "--out" in words:
        place = words.index("--out") + 1
        words[place] = str(tmp_path / words[place])
    assert main(words) == 0, capsys.readouterr().err
