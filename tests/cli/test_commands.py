import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import scotopic
from scotopic.cli import COMMANDS, main

from helpers import pictures, write_folders


def status_of(line):
    try:
        return main(line.split())
    except SystemExit as stop:
        return stop.code


def test_train_evaluate_and_predict(capsys):
    write_folders(Path("photos"), *pictures(), classes=("[bold]", "b", "c"))
    assert status_of("train photos --out run --epochs 2 --method sharpdro --rho 0.1") == 0
    out, err = capsys.readouterr()
    assert "sharpdro needs groups and has none, so --degrade is on." in err
    assert len(re.findall(r"epoch \d/2 .* worst [\d.]+% \(severity \d\)", err)) == 2
    assert "epoch" not in out
    assert "sharpdro --degrade" in out
    assert scotopic.Run(Path("run")).results["options"]["rho"] == 0.1
    answer = re.search(r"Accuracy is .* by day\. Expect \d+% to \d+% at night\.", out)[0]
    assert status_of("evaluate run photos --out scores") == 0
    assert answer in capsys.readouterr().out
    assert status_of("predict run photos/b photos/c/060.png --out labels.csv") == 0
    assert len(Path("labels.csv").read_text().splitlines()) == 1 + 31


no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("missing", "missing does not exist"),
        ("hollow", "no training images: void"),
        ("single.npz", "one class only"),
        ("uneven.npz", "90 images, but its labels"),
        ("data.npz --epochs 0", "--epochs cannot be 0. It must be greater than or equal to 1"),
        ("data.npz --epochs many", "--epochs"),
        ("data.npz --lr nan", "--lr cannot be nan"),
        ("data.npz --lr 1e39", "--lr cannot be"),
        ("data.npz --seed -1", "--seed cannot be -1"),
        ("data.npz --method sam --rho -1", "--rho cannot be -1"),
        ("data.npz --bach-size 4", "--batch-size"),
        ("data.npz --method sharpdor", "Did you mean sharpdro?"),
        ("data.npz --corruption shot", "shot_noise"),
        ("data.npz --schedule cosin", "Did you mean cosine?"),
        ("data.npz --model wrn28-2", "Did you mean wrn-28-2?"),
        ("data.npz --model wrn-27-2", "10, 16, 22, 28"),
        ("data.npz --method erm --rho 0.05", "--rho does not apply to --method erm"),
        ("data.npz --rho 0.05", "--rho does not apply to --method auto"),
        ("data.npz --method sam --eta 0.01", "--eta does not apply"),
        ("data.npz --optimizer adamw --momentum 0.9", "--momentum does not apply"),
        ("data.npz --corruption none --degrade", "--degrade needs a corruption"),
        ("data.npz --corruption none --ladder cifar", "--ladder needs a corruption"),
        ("data.npz --corruption none --mix poisson", "--mix needs a corruption"),
        ("data.npz --corruption none --method groupdro", "needs groups"),
        ("data.npz --no-degrade --method sharpdro", "needs groups"),
        ("data.npz --config typo.toml", "In typo.toml: There is no option 'metod'"),
        ("data.npz --device gpu", "--device cannot be"),
        pytest.param("data.npz --device cuda", "needs a GPU", marks=no_gpu),
    ],
)
def test_bad_input_exits_with_2_and_one_message_before_anything_is_written(line, message, capsys):
    images, labels = pictures()
    np.savez("single.npz", x=images, y=0 * labels)
    np.savez("uneven.npz", x=images, y=labels[1:])
    (write_folders(Path("hollow"), *pictures(3)) / "void").mkdir()
    Path("typo.toml").write_text("metod = 'erm'")
    assert status_of(f"train {line} --out run") == 2
    out, err = capsys.readouterr()
    assert message in err
    assert err.count("error:") + err.count("For full helptext") == 1
    assert (out, Path("run").exists()) == ("", False)


def test_a_run_that_diverges_exits_with_1_and_the_cause(capsys):
    assert status_of("train data.npz --out run --method erm --epochs 5 --lr 1e30") == 1
    assert "--lr" in capsys.readouterr().err


def test_an_unknown_command_gets_the_nearest(capsys):
    assert (status_of("trian"), status_of("")) == (2, 2)
    assert "Did you mean train?" in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    assert status_of(f"{command} --help") == 0
    assert {"inspect": "--json", "corrupt": "OUTPUT", "cache": "--clear"}.get(
        command, "--out"
    ) in capsys.readouterr().out


def test_the_bare_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "scotopic", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in COMMANDS)
    assert "scotopic.cli" in done.stderr
    assert not re.search(r"\| +(torch|numpy|pydantic|tyro|rich)$", done.stderr, re.MULTILINE)
