import csv
import json
import shutil
import sys
from pathlib import Path
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest

import scotopic
from scotopic import InputError
from scotopic.cli import main
from scotopic.planning.recipes import resolve
from scotopic.reports.markup import latex_table, markdown_table
from scotopic.studies.compare import jobs
from scotopic.studies.compare.plan import planned
from scotopic.studies.compare.spec import spec_of

from fake_gpu import pretend_gpus
from helpers import QUICK, arrays, assert_identical, weights_of

OWN_METHODS = """
import os
import scotopic

class Tilted(scotopic.methods.Method):
    search = {"lean": (0.1, 2.0)}

    def __init__(self, lean: float = 1):
        super().__init__()
        self.lean = lean

    def gradient(self, passes):
        print("chatter")
        return passes.risk(lambda values: (self.lean * values["loss"]).logsumexp(0)).gradient

class Broken(scotopic.methods.Method):
    def gradient(self, passes):
        raise KeyError("oops")

class Late(scotopic.methods.ERM):
    calls = 0

    def gradient(self, passes):
        self.calls += 1
        return super().gradient(passes) * (1 / (3 - self.calls))

class Fatal(scotopic.methods.ERM):
    def record(self):
        return os._exit(9) if "worker" in __import__("sys").argv[0] else {}
"""
SMALL = ["--epochs", "1", "--batch-size", "32", "--seeds", "0"]


@pytest.fixture(scope="module", autouse=True)
def _brief_timing_trials():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("scotopic.training.timing._MOST_ROUNDS", 3)
        yield


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", **arrays(mislabelled=True))
    Path("lab.py").write_text(OWN_METHODS)
    yield
    sys.modules.pop("lab", None)


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    (folder / "arms.toml").write_text(
        'methods = ["sam"]\nseeds = [3, 4]\nladder = "imagenet"\nrho = 0.02\n'
        '[arms.idle]\nmethod = "erm"\nlr = 1e-9\n[arms."<fresh>"]\nmethod = "erm"\ndegrade = true\n'
        '[arms.wild]\nmethod = "erm"\nlr = 1e30\n[tests.weather]\ncorruption = "fog"\n'
    )
    scotopic.compare(arrays(), folder / "out", config=folder / "arms.toml", **QUICK | {"epochs": 4})
    return folder / "out"


def results_of(folder):
    return json.loads(Path(folder, "results.json").read_text())


def test_a_run_is_the_one_that_train_makes_and_the_table_is_its_scores(compared, tmp_path):
    options = QUICK | {"epochs": 4, "method": "sam", "rho": 0.02, "ladder": "imagenet"}
    alone = scotopic.train(arrays(), tmp_path, seed=4, data_seed=0, **options)
    assert_identical(weights_of(compared / "runs/sam/seed-4"), weights_of(alone))
    scores = [
        results_of(compared / f"runs/sam/seed-{n}")["test"]["groups"]["5"]["value"] for n in (3, 4)
    ]
    cell = results_of(compared)["tests"]["test"]["rows"]["sam"]["groups"]["5"]
    assert (cell["mean"], cell["deviation"]) == pytest.approx(
        (np.mean(scores), np.std(scores, ddof=1))
    )


def test_all_runs_share_their_test_images_and_noise(compared):
    assert len({file.read_bytes() for file in compared.glob("runs/*/*/samples.png")}) == 1


def test_a_diverged_arm_stands_in_every_table_without_a_mean(compared):
    assert "wild" not in results_of(compared)["tests"]["test"]["rows"]
    for name in ("table.md", "table.tex", "report.html"):
        assert "diverged (2 of 2)" in (compared / name).read_text()
    with (compared / "table.csv").open() as file:
        wild = [
            (row["status"], row["mean"]) for row in csv.DictReader(file) if row["arm"] == "wild"
        ]
    assert wild == [("diverged", "")] * 2


def test_the_report_labels_degrading_and_has_the_further_test_set(compared):
    page = (compared / "report.html").read_text()
    assert "&lt;fresh&gt; (trained on corruptions)" in page
    assert "<fresh>" not in page
    assert results_of(compared)["tests"]["weather"]["options"]["corruption"] == "fog"
    assert results_of(compared)["tests"]["test"]["ranking"][-1] == "idle"


def test_resuming_trains_only_what_is_missing(compared, tmp_path, monkeypatch):
    out = shutil.copytree(compared, tmp_path / "out")
    shutil.rmtree(out / "runs/sam/seed-4")
    trained, train = [], jobs.train
    monkeypatch.setattr(jobs, "train", lambda d, f, **o: trained.append(f) or train(d, f, **o))
    results = scotopic.compare(arrays(), out, resume=True)
    assert [Path(folder_path).parent.name for folder_path in trained] == ["wild", "sam", "wild"]
    assert results["tests"]["test"]["rows"] == results_of(compared)["tests"]["test"]["rows"]
    with pytest.raises(InputError, match="data differs"):
        scotopic.compare(arrays(seed=1), out, resume=True)
    with pytest.raises(InputError, match="--ladder in sam was"):
        scotopic.compare(arrays(), out, resume=True, methods=["groupdro"], ladder="cifar")
    with pytest.raises(InputError, match="Add --resume"):
        scotopic.compare(arrays(), out, methods=["erm"])


def test_equal_arms_have_no_winner(tmp_path):
    results = scotopic.compare(
        arrays(), tmp_path, methods=["erm", "sam"], rho=0, seeds=[0], **QUICK
    )
    assert results["tests"]["test"]["differences"][0]["value"] == 0
    assert "The evidence shows no winner" in (tmp_path / "report.html").read_text()


def test_the_search_is_of_one_size_and_blind_to_the_test_labels(tmp_path):
    options = {"methods": ["erm", "sam"], "seeds": [0, 1], "search": 3, "min_group_size": 1}
    options |= {"epochs": 1, "batch_size": 32, "progress": False}
    shuffled = arrays() | {"y_test": np.random.default_rng(0).permutation(arrays()["y_test"])}
    first = scotopic.compare(arrays(), tmp_path / "first", **options)["arms"]
    second = scotopic.compare(shuffled, tmp_path / "second", **options)["arms"]
    for name, arm in first.items():
        assert (arm["trials"], arm["options"]) == (second[name]["trials"], second[name]["options"])
        (chosen,) = (trial for trial in arm["trials"] if trial["chosen"])
        assert chosen["val"] == max(trial["val"] for trial in arm["trials"])
        used = results_of(tmp_path / "first" / arm["runs"][1]["folder"])["options"]
        assert used["lr"] == chosen["options"].get("lr", 0.03)
    rates = [[trial["options"].get("lr") for trial in arm["trials"]] for arm in first.values()]
    assert rates[0] == rates[1]
    assert len(set(rates[0])) == 3


def test_a_search_that_a_given_rate_leaves_unequal_says_so(tmp_path):
    options = QUICK | {"methods": ["erm", "sam"], "seeds": [0], "search": 2, "epochs": 1}
    notes = scotopic.compare(arrays(), tmp_path, **options | {"lr": 0.05})["notes"]
    assert any("of 2 trials, erm had 1." in note for note in notes)


@pytest.mark.usefixtures("here")
def test_options_that_say_none_survive_a_resume():
    Path("c.toml").write_text('[tests.far]\ndata = "data.npz"\ngroup = "none"')
    options = QUICK | {"methods": ["erm"], "seeds": [0], "epochs": 1, "group": "none"}
    first = scotopic.compare("data.npz", "out", config="c.toml", **options)
    assert scotopic.compare("data.npz", "out", resume=True)["tests"] == first["tests"]


def test_a_budget_buys_epochs_at_each_arms_own_cost(tmp_path, monkeypatch):
    costs = iter([1.0, 2.0, 1.0])
    monkeypatch.setattr("scotopic.training.timing.TimingTrial.epoch_seconds", lambda _: next(costs))
    options = {"methods": ["erm", "sam", "jtt"], "seeds": [0], "budget": 4, "first_epochs": 1}
    arms = scotopic.compare(arrays(), tmp_path, progress=False, **options)["arms"]
    assert [arm["options"]["epochs"] for arm in arms.values()] == [4, 2, 3]


@pytest.mark.usefixtures("here")
def test_a_users_method_has_flags_and_a_search_and_one_that_fails_stops_no_other(capsys):
    command = ["compare", "data.npz", "--out", "out", *SMALL, "--search", "2", "--methods"]
    assert main([*command, "lab:Broken", "lab:Tilted"]) == 1
    arms = results_of("out")["arms"]
    assert "KeyError" in arms["lab:Broken"]["runs"][0]["message"]
    assert arms["lab:Tilted"]["trials"][1]["options"]["lean"] == 0.45
    assert "failed (1 of 1)" in capsys.readouterr().out
    train = ["train", "data.npz", "--epochs", "1", "--out"]
    assert main([*train, "run", "--method", "lab:Tilted", "--lean", "2"]) == 0
    assert results_of("run")["options"]["lean"] == 2
    sys.modules.pop("lab")
    assert main([*train, "again", "--config", "run/config.toml"]) == 2
    assert main([*train, "run", "--resume"]) == 2
    assert main(["compare", "data.npz", "--out", "out", "--resume"]) == 2
    assert capsys.readouterr().err.count("--allow-code") == 3
    assert main(["evaluate", "run", "data.npz", "--out", "scores"]) == 0
    assert "lab" not in sys.modules
    assert main([*train, "again", "--config", "run/config.toml", "--allow-code"]) == 0
    assert_identical(weights_of("again"), weights_of("run"))


@pytest.mark.usefixtures("here")
def test_jobs_side_by_side_survive_a_process_that_dies():
    methods = ["--methods", "lab:Fatal", "lab:Tilted"]
    assert main(["compare", "data.npz", "--out", "out", "--jobs", "2", *SMALL, *methods]) == 1
    arms = results_of("out")["arms"]
    assert "status 9" in arms["lab:Fatal"]["runs"][0]["message"]
    assert arms["lab:Tilted"]["status"] == "finished"


@pytest.mark.parametrize(
    ("options", "config", "message"),
    [
        ({}, "", "nothing to compare"),
        ({"methods": ["erm", "sharpdr"]}, "", "Did you mean sharpdro"),
        ({"methods": ["erm", "erm"]}, "", "distinct names"),
        ({"methods": ["erm"], "seeds": [1, 1]}, "", "repeats a seed"),
        ({"methods": ["erm", "rex"], "corruption": "none"}, "", "arm rex.*needs groups"),
        ({"methods": ["erm", "auto"], "rho": 0.1}, "", "--rho applies to none"),
        ({"methods": ["erm"], "budget": 9, "epochs": 2}, "", "not both"),
        ({"methods": ["erm"], "jobs": 2}, "", "from a path"),
        ({"methods": ["json:JSONDecoder"]}, "", "is not a training method"),
        ({}, '[arms.a]\nmethod = "erm"\nrho = 0.1', "arm a: --rho does not apply"),
        ({}, '[arms.erm]\nladder = "cifar"', "same for every arm"),
        ({}, '[arms.a]\nmethod = "this:Class"', "--allow-code"),
        ({}, 'model = "this:factory"\n[arms.erm]', "--allow-code"),
        ({}, "[arms.a]\nmethod = 3", "--method cannot be 3"),
        ({}, 'arms = ["erm"]', r"table \[arms.NAME\]"),
        ({}, '[arms.erm]\n[tests.far]\ngroup = "camra"', "test set far.*no column"),
        ({}, '[arms.erm]\n[tests.far]\ndata = "absent"', "test set far.*does not exist"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, options, config, message):
    (tmp_path / "arms.toml").write_text(config)
    with pytest.raises(InputError, match=message):
        scotopic.compare(arrays(), tmp_path / "out", config=tmp_path / "arms.toml", **options)
    assert not (tmp_path / "out").exists()


def test_resuming_adds_to_what_is_there_and_overwriting_reuses_nothing(tmp_path):
    options = QUICK | {"epochs": 1, "corruption": "none"}
    scotopic.compare(arrays(), tmp_path, methods=["erm"], seeds=[0], **options)
    more = scotopic.compare(arrays(), tmp_path, methods=["sam"], seeds=[1], resume=True)
    assert (list(more["arms"]), more["seeds"]) == (["erm", "sam"], [0, 1])
    assert more["arms"]["sam"]["options"]["epochs"] == 1
    (tmp_path / "arms.toml").write_text('[arms."SAM!"]\nmethod = "erm"')
    with pytest.raises(InputError, match="distinct names"):
        scotopic.compare(arrays(), tmp_path, config=tmp_path / "arms.toml", resume=True)
    (tmp_path / "plan.json").unlink()
    options |= {"methods": ["erm"], "seeds": [0], "lr": 0.02, "overwrite": True}
    scotopic.compare(arrays(), tmp_path, **options)
    assert results_of(tmp_path / "runs/erm/seed-0")["options"]["lr"] == 0.02


@pytest.mark.usefixtures("here")
def test_simulated_scores_stand_beside_the_users_groups_and_a_test_set_may_not_change():
    data = arrays() | {"group_train": np.arange(90) % 2, "group_test": np.arange(30) % 2}
    Path("c.toml").write_text('[tests.fog]\ncorruption = "fog"\n[tests.far]\ndata = "data.npz"')
    options = QUICK | {"methods": ["erm"], "seeds": [0], "config": "c.toml", "epochs": 1}
    tests = scotopic.compare(data, "out", **options)["tests"]
    columns = {name: len(table["rows"]["erm"]["groups"]) for name, table in tests.items()}
    assert columns == {"test": 2, "test, simulated": 6, "fog": 6, "far": 6}
    np.savez("data.npz", **arrays(seed=1))
    with pytest.raises(InputError, match="far has changed"):
        scotopic.compare(data, "out", resume=True)


@pytest.mark.usefixtures("here")
def test_an_arm_that_cannot_be_timed_fails_alone_under_a_budget():
    options = {"methods": ["lab:Late", "erm"], "seeds": [0], "budget": 0.01, "progress": False}
    arms = scotopic.compare("data.npz", "out", **options)["arms"]
    assert "could not be timed: ZeroDivisionError" in arms["lab:Late"]["runs"][0]["message"]
    assert arms["erm"]["status"] == "finished"


def test_names_stay_text_in_markdown_and_latex():
    rows = [["arm", "x"], ["a_b|c & 5%", "1 ± 2"]]
    assert r"| a\_b\|c & 5% | 1 ± 2 |" in markdown_table(rows)
    assert r"a\_b\textbar{}c \& 5\% & 1 $\pm$ 2 \\" in latex_table(rows, "")


@pytest.mark.parametrize(
    ("long", "flags", "expected"),
    [
        ("erm", {}, False),
        ("sam", {}, False),
        ("erm sam", {}, True),
        ("erm", {"budget": 5}, False),
        ("erm sam", {"budget": 5}, False),
        ("erm", {"budget": 5, "compile": True}, True),
    ],
)
def test_all_arms_are_timed_and_trained_compiled_or_none_is(long, flags, expected, monkeypatch):
    timed = []

    def as_on_a_gpu(recipe, given, *data):
        return resolve(recipe, {"compile": given["method"] in long} | dict(given), *data)

    def timing_trial(options, workload):
        timed.append(options.compile)
        return Mock(problem="untimed", features_seconds=0, seconds=[])

    monkeypatch.setattr("scotopic.tasks.classify.task.resolve", as_on_a_gpu)
    monkeypatch.setattr("scotopic.studies.compare.plan.TimingTrial", timing_trial)
    flags = {"methods": ["erm", "sam"], "seeds": None, "budget": None, "search": None} | flags
    plan = planned(arrays(), spec_of(flags, None, [], None), None)
    trained = [arm.options(arm.given)["compile"] for arm in plan.arms.values()]
    assert timed == trained == [expected] * 2
    joined = spec_of(flags | {"methods": ["asam"]}, None, [], plan.spec)
    assert planned(arrays(), joined, plan).arms["asam"].resolved["compile"] == expected


@pytest.mark.parametrize(
    ("capabilities", "visible", "device", "expected"),
    [
        ([(8, 0), (8, 6)], None, "auto", ["0", "1", "1"]),
        ([(8, 0), (8, 6)], "5, GPU-ab", "cuda", ["5", "GPU-ab", "GPU-ab"]),
        ([(6, 1), (8, 0), (7, 5), (9, 0)], None, "auto", ["1", "3", "3"]),
        ([(8, 0), (8, 6)], None, "cuda:1", [None] * 3),
        ([(8, 0), (8, 6)], None, "cpu", [None] * 3),
    ],
)
def test_a_job_takes_the_gpu_that_is_least_busy(
    capabilities, visible, device, expected, tmp_path, monkeypatch
):
    shown = []

    def process(command, env, **_):
        shown.append(env.get("CUDA_VISIBLE_DEVICES"))
        first = len(shown) == 1  # It outlasts the others.
        return Mock(
            poll=lambda: None if first and len(shown) < 3 else 0,
            communicate=lambda: ('{"status": "finished"}', ""),
            returncode=0,
        )

    pretend_gpus(monkeypatch, capabilities)
    monkeypatch.setattr(jobs, "subprocess", Mock(Popen=MagicMock(side_effect=process)))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    three = [jobs.Job(name, str(tmp_path / name), {"device": device}, {}) for name in "abc"]
    assert len(list(jobs.side_by_side(three, tmp_path, 2))) == 3
    assert shown == expected
