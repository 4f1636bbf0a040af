"""Runs of two ranks, in real processes. Each has its own working folder, as on its own machine."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import scotopic
from scotopic.cli import main
from scotopic.data.batch import Shard
from scotopic.methods.registry import METHODS
from scotopic.training.distributed.rendezvous import new_store
from scotopic.training.distributed.watchdog import allowed_silence
from scotopic.training.step import Step

from helpers import QUICK, arrays, assert_identical, pairs, weights_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")

TESTS = Path(__file__).parents[2]
PLAIN = QUICK | {"model": "plain:net", "mix": "poisson", "degrade": True, "shift": 0.1}
RESTORING = {"task": "restore", "epochs": 2, "patch_size": 16, "progress": False, "device": "cpu"}
RUNS = {
    **{method: PLAIN | {"method": method} for method in METHODS},
    "sampling": PLAIN | {"method": "sharpdro", "ascent_share": 0.3},
    "probing": PLAIN | {"method": "sharpdro", "adversary": "probe", "average": True},
    "restoring": RESTORING | {"method": "groupdro", "corruption": "shot_noise", "optimizer": "sgd"},
    "batch-norm": QUICK | {"method": "sharpdro", "epochs": 3, "model": "fast", "width": 8},
}
NET = """from torch import nn
def net(num_classes):
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(280, num_classes))
"""


def train(name, out, **more):
    data = pairs(12) if name == "restoring" else arrays(mislabelled=True)
    return scotopic.train(data, out, **RUNS[name] | more)


def launch(root, *arguments):
    """Run Python with `arguments` as two ranks, and return their exit statuses and error logs."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (root / "plain.py").write_text(NET)
    paths = f"{Path(scotopic.__file__).parents[1]}:{TESTS}:{root}"
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    shared |= {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": paths, "OMP_NUM_THREADS": "1"}
    ranks = []
    try:
        for rank in "01":
            (root / rank).mkdir(exist_ok=True)
            with (root / f"{rank}.log").open("w") as log:
                environment = os.environ | shared | {"RANK": rank}
                command = [sys.executable, *arguments]
                ranks.append(
                    subprocess.Popen(command, cwd=root / rank, env=environment, stderr=log)
                )
        first = ranks[0].wait(400)
        ranks[1].send_signal(signal.SIGCONT)
        statuses = first, ranks[1].wait(60)
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()
    return statuses, [(root / f"{rank}.log").read_text() for rank in "01"]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Train every run on two ranks, and one more whose second rank is killed in epoch 2."""
    root = tmp_path_factory.mktemp("ranks")
    statuses, logs = launch(root, __file__, "everything")
    assert statuses == (1, -signal.SIGKILL), logs
    return root, logs[0]


@pytest.mark.parametrize("name", [name for name in RUNS if name != "batch-norm"])
def test_two_ranks_train_and_validate_as_one_process(name, shared, tmp_path, monkeypatch):
    root, _ = shared
    monkeypatch.syspath_prepend(root)
    alone, together = train(name, tmp_path), scotopic.Run(root / "0" / name)
    torch.testing.assert_close(weights_of(together), weights_of(alone), rtol=0, atol=5e-5)
    assert together.results["ran_on"]["ranks"] == 2
    for ours, theirs in zip(together.history, alone.history, strict=True):
        assert ours["train_loss"] == pytest.approx(theirs["train_loss"], rel=1e-4)
        for group, scores in theirs["val"]["groups"].items():
            assert ours["val"]["groups"][group] == pytest.approx(scores, rel=1e-4)


def test_only_the_first_rank_writes(shared):
    assert [file.name for file in (shared[0] / "1").iterdir()] == ["errors.json"]


def test_one_ranks_bad_input_ends_both_with_its_cause(shared):
    first, second = (json.loads((shared[0] / rank / "errors.json").read_text()) for rank in "01")
    assert first == second
    assert "Rank 1 has other data than rank 0 (train" in first[0]
    assert "Rank 1 has other options than rank 0 (lr)" in first[1]
    assert "A batch of 1 cannot be shared by 2 ranks" in first[2]


def test_after_a_lost_rank_the_run_resumes_to_the_same_weights_or_alone(shared, tmp_path):
    root, log = shared
    assert "Another rank has died or cannot be reached. Start all again, with --resume" in log
    assert len(scotopic.Run(root / "0/cut").history) == 1
    (tmp_path / "alone").mkdir()
    for file in (root / "0/cut").glob("[!.]*"):
        (tmp_path / "alone" / file.name).write_bytes(file.read_bytes())
    alone = train("batch-norm", tmp_path / "alone", resume=True)
    assert [epoch["ran_on"]["ranks"] for epoch in alone.history] == [2, 1, 1]

    statuses, logs = launch(root, __file__, "resume")
    assert_identical(weights_of(root / "0/cut"), weights_of(root / "0/batch-norm"))
    # Then the second rank met a file that it could not read.
    assert statuses == (1, 1)
    assert re.search("Rank 1 failed: .*absent.npz", logs[0])


def test_a_rank_that_falls_silent_ends_the_other(tmp_path, monkeypatch):
    monkeypatch.setenv("SCOTOPIC_RANK_TIMEOUT", "4")
    statuses, logs = launch(tmp_path, __file__, "freeze")
    assert statuses == (1, 1)
    assert "Rank 1 has been silent for 4 s" in logs[0]


def test_the_manuals_own_loop_runs_on_two_ranks(tmp_path):
    page = (TESTS.parent / "docs/python.md").read_text("utf-8")
    blocks = re.findall("```python\n(.*?)```", page, re.DOTALL)
    (program,) = (block for block in blocks if "init_process_group" in block)
    saving = "import os; torch.save(model.state_dict(), 'weights')"
    statuses, logs = launch(tmp_path, "-c", f"{program}\n{saving}")
    assert statuses == (0, 0), logs
    assert_identical(*(torch.load(tmp_path / rank / "weights") for rank in "01"))


def test_ranks_with_seeds_of_their_own_train_one_critic(tmp_path):
    statuses, logs = launch(tmp_path, __file__, "critics")
    assert statuses == (0, 0), logs
    for loop in ("own", "lightning"):
        assert_identical(*(torch.load(tmp_path / rank / loop) for rank in "01"))


def test_a_restart_finds_nothing_that_earlier_ranks_left_in_the_store(monkeypatch):
    launchers = dist.HashStore()
    monkeypatch.setattr(dist, "rendezvous", lambda *_, **__: iter([(launchers, 0, 3)]))

    def start(ranks, seconds=30):
        with ThreadPoolExecutor(len(ranks)) as pool:
            stores = pool.map(lambda rank: new_store(rank, 3, timedelta(seconds=seconds)), ranks)
            return [store.add("address", 1) for store in stores]

    assert start([0, 1, 2]) == [1, 2, 3]
    with pytest.raises(RuntimeError, match="Timed out with [12] of 3 ranks"):
        start([0, 1], seconds=0.2)
    assert start([2, 1, 0]) == [1, 2, 3]


@pytest.mark.parametrize("seconds", ["2m", "0", "nan", "inf"])
def test_a_timeout_that_is_no_usable_number_is_refused(seconds, monkeypatch):
    monkeypatch.setenv("SCOTOPIC_RANK_TIMEOUT", seconds)
    with pytest.raises(scotopic.InputError, match="SCOTOPIC_RANK_TIMEOUT cannot be"):
        allowed_silence()


@pytest.mark.parametrize(("total", "size"), [(7, 2), (100, 8), (3, 3)])
def test_the_shards_make_the_batch(total, size):
    parts = [Shard(rank, size).of(torch.arange(total)) for rank in range(size)]
    assert torch.cat(parts).tolist() == list(range(total))
    assert [part[0] for part in parts] == [Shard(n, size).place(total).start for n in range(size)]


def test_other_commands_and_a_broken_launch_are_refused(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert main(["demo"]) == 2
    assert "Only train runs in several processes" in capsys.readouterr().err
    with pytest.raises(scotopic.InputError, match="Start them with torchrun"):
        scotopic.train(arrays(), tmp_path)


def signalled_in_the_second_epoch(number):
    usual, steps = Step._train, []

    def step(*arguments):
        steps.append(None)
        if len(steps) == 8 and os.environ["RANK"] == "1":
            os.kill(os.getpid(), number)
        return usual(*arguments)

    Step._train = step
    train("batch-norm", "cut")


def everything(rank):
    for name in RUNS:
        train(name, name)
    errors = []
    for data, options in (
        (arrays(rank), {}),
        (arrays(), {"lr": 1 + rank}),
        (arrays(), {"batch_size": 1}),
    ):
        with pytest.raises(scotopic.InputError) as caught:
            scotopic.train(data, "refused", **QUICK | options)
        errors.append(str(caught.value))
    Path("errors.json").write_text(json.dumps(errors))
    signalled_in_the_second_epoch(signal.SIGKILL)


def critics(rank):
    import lightning

    from scotopic.lightning import Module

    dist.init_process_group("gloo")
    torch.manual_seed(rank)
    examples, methods = (torch.rand(4, 8), torch.arange(4) % 2), {}
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 2))
    methods["own"], methods["lightning"] = (scotopic.methods.Critic((2,)) for _ in range(2))
    Step(model, torch.optim.SGD(model.parameters()), methods["own"])(*examples)
    trainer = lightning.Trainer(
        max_epochs=1, accelerator="cpu", devices=2, strategy="ddp", barebones=True
    )
    trainer.fit(
        Module(torch.nn.Linear(8, 2), methods["lightning"], torch.optim.SGD), iter([examples])
    )
    for loop, method in methods.items():
        torch.save(method.network.state_dict(), loop)
    dist.destroy_process_group()


if __name__ == "__main__":
    this_rank = int(os.environ["RANK"])
    if sys.argv[1] == "everything":
        everything(this_rank)
    elif sys.argv[1] == "critics":
        # Without this, Lightning would start ranks of its own.
        os.environ["LOCAL_RANK"] = str(this_rank)
        critics(this_rank)
    elif sys.argv[1] == "freeze":
        signalled_in_the_second_epoch(signal.SIGSTOP)
    else:
        train("batch-norm", "cut", resume=True)
        scotopic.train("absent.npz" if this_rank else arrays(), "refused", **QUICK)
