import pytest
import torch
import torch.nn.functional as F

import scotopic
from scotopic.cli import main
from scotopic.reports.regularization import dead, halves, table, verdict
from scotopic.studies.regularization import run as study
from scotopic.studies.regularization import trial as trials
from scotopic.studies.regularization.networks import DEEP_NETWORKS, TWO_LAYER, build_network
from scotopic.studies.regularization.outcome import summarise_trials
from scotopic.studies.regularization.run import CRITIC, regularization_study
from scotopic.studies.regularization.trial import Trial, run_trial, spectral_norm

from fake_gpu import GPU, FakeGpu
from helpers import arrays, write_folders


def examples(seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(12, 1, 8, 8, generator=generator), F.one_hot(torch.arange(12) % 3).float()


@pytest.mark.parametrize("name", DEEP_NETWORKS)
def test_each_deep_network_has_six_layers_and_learns(name):
    assert sum(one.ndim > 1 for one in build_network(name, (1, 8, 8), 4, 3).parameters()) == 6
    risks = run_trial(Trial(name, 4, 0.05, None, 0, 10, 0), examples(), examples(1))["curves"][
        "risk"
    ]
    assert risks[-1] < risks[0]


def test_the_penalties_change_the_run():
    names = ("CNN-DenseNet", "CNN-DenseNet-L1", "CNN-DenseNet-L2")
    endings = [
        run_trial(Trial(name, 4, 0.1, None, 0, 9, 0), examples(), examples()) for name in names
    ]
    assert len({ending["curves"]["risk"][-1] for ending in endings}) == 3


def test_the_spectral_norm_is_the_largest_singular_value():
    kernels = torch.randn(6, 2, 3, 3, generator=torch.Generator().manual_seed(0))
    assert spectral_norm(kernels) == pytest.approx(
        torch.linalg.svdvals(kernels.flatten(1))[0].item(), 1e-3
    )
    assert spectral_norm(0 * kernels) == 0


def test_a_trial_ends_at_the_risk_or_at_divergence():
    risks = run_trial(Trial("two-layer", 32, 0.1, None, 0, 500, 0.1), examples(), examples())[
        "curves"
    ]["risk"]
    assert risks[-1] <= 0.1 < min(risks[:-1])
    assert run_trial(Trial("CNN-ResNet", 4, 1e9, None, 0, 50, 0), examples(), examples())[
        "diverged"
    ]


def test_a_trial_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "_SECONDS_BETWEEN_CHECKPOINTS", -1)
    short, whole = (Trial("two-layer", 8, 0.01, {}, 0, epochs, 0) for epochs in (2, 4))
    first = run_trial(short, examples(), examples(1), tmp_path / "state")
    resumed = run_trial(whole, examples(), examples(1), tmp_path / "state")
    assert resumed["curves"].pop("seconds")[:2] == first["curves"]["seconds"]
    alone = run_trial(whole, examples(), examples(1))
    del alone["curves"]["seconds"]
    assert resumed == alone


def test_the_row_and_the_verdict_by_hand():
    def ending(risks, seconds, gradient, diverged=False):
        same = {"first": gradient, "last": gradient, "seconds": seconds}
        curves = {"risk": risks} | {name: [value] * len(risks) for name, value in same.items()}
        return {"rate": 0.3, "diverged": diverged, "curves": curves}

    arms = {
        "supervised": [ending([0.9, 0.5, 0.3, 0.4], 1, 0.1)],
        "critic": [ending([0.6, 0.25, 0.2, 0.2], 2, 0.7)],
        "best rate": [ending([0.2, 0.01], 1, 0.1)],
    }
    trial = Trial("CNN-ResNet", 4, 0.01, None, 0, 4, 0.02)
    results = {"study": "networks", "rows": [summarise_trials(trial, arms)]}
    assert [line[2:6] for line in table(results)[1:]] == [
        ["215", "never", "3", "3.00"],
        ["41", "never", "2", "4.00"],
        ["", "2", "1", "1.00"],
    ]
    assert "epochs than supervision in 1 of 1 networks at the paper's rate, and 0 of 1" in verdict(
        results
    )
    assert "seconds in 0 of 1" in verdict(results)
    arms["critic"] = [ending([0.1], 1, 0.7, diverged=True)]
    results["rows"] = [summarise_trials(trial, arms)]
    assert table(results)[2][3] == "1 diverged"
    assert "1 of 1" not in verdict(results)


def test_the_studies_share_their_trials_and_resume(tmp_path, capsys):
    data = write_folders(tmp_path / "data", arrays()["x_test"], arrays()["y_test"])
    out, options = tmp_path / "out", {"widths": [4], "epochs": 2, "seeds": [0]}
    arguments = ["--mnist", data, "--out", out, "--widths", 4, "--epochs", 2, "--seeds", 0]
    assert main(["study", "widths", *map(str, arguments)]) == 0
    assert "critic-seed-0" in capsys.readouterr().err
    results = regularization_study("generalization", {"mnist": data}, out, resume=True, **options)
    assert "seed-0" not in capsys.readouterr().err
    assert results["rows"][0]["arms"]["critic"]["capacity"][0] > 2  # √4, and two more terms.
    assert "Rademacher" in (out / "report.html").read_text()
    with pytest.raises(scotopic.InputError, match="differ from .*: critic"):
        regularization_study("widths", {"mnist": data}, out, resume=True, critic_steps=9, **options)


@pytest.mark.parametrize(
    ("needed", "best", "spent"),
    [
        (
            {0.01: 900, 0.03: 300, 0.1: 90, 0.3: 30, 1.0: 5000},
            0.3,
            {0.01: 900, 0.1: 90, 0.3: 30, 1.0: 30, 0.03: 30},
        ),
        ({0.01: 90, 0.03: 30, 0.1: 5000}, 0.03, {0.01: 90, 0.1: 90, 0.03: 30}),
    ],
)
def test_the_rate_search_stops_trials_that_cannot_win(needed, best, spent, tmp_path, monkeypatch):
    epochs_run = {}

    def fake_trial(trial, *_):
        epochs = epochs_run[trial.rate] = min(trial.epochs, needed[trial.rate])
        risks = [1.0] * (epochs - 1) + [0.0 if epochs == needed[trial.rate] else 1.0]
        return {"diverged": False, "curves": {"risk": risks}}

    monkeypatch.setattr(study, "run_trial", fake_trial)
    runner = study.TrialRunner(tmp_path, "mnist", examples(), examples())
    assert runner.best_rate(Trial(TWO_LAYER, 4, 0.01, None, 0, 1000, 0.001)) == best
    assert epochs_run == spent


def test_a_network_that_learnt_nothing_does_not_pass_for_one_that_generalizes():
    def ending(gradient, gap, error):
        curves = {"risk": [0.1], "first": [gradient], "last": [gradient], "seconds": [1]}
        return [{"rate": 1, "diverged": False, "curves": curves, "gap": gap, "test_error": error}]

    arms = dict.fromkeys(("supervised", "best rate"), ending(1, 0.2, 0.3))
    row = summarise_trials(
        Trial("two-layer", 8, 1, None, 0, 1, 0), arms | {"critic": ending(0, 0, 0.9)}
    )
    results = {"study": "generalization", "rows": [row | {"set": "mnist"}]}
    assert "test error is smaller in 0 of 1" in verdict(results)
    assert table(results)[3][1:4] == ["critic", "0.900", "0.000"]
    assert dead(results) == ["mnist, width 8 (critic)"]
    speed, end = halves(results | {"study": "widths"})
    assert (speed[0][-1], end[3][1:4]) == ("seconds to match", ["critic", "0.1000", "0.900"])


@pytest.mark.parametrize("network", [TWO_LAYER, "CNN-DenseNet-L1"])
def test_a_trial_runs_on_a_device_without_float64(network, monkeypatch):
    # torch refuses fused optimizers on the meta device.
    sgd = torch.optim.SGD
    monkeypatch.setattr(torch.optim, "SGD", lambda *given, fused, **named: sgd(*given, **named))
    trial, sets = Trial(network, 4, 0.05, CRITIC, 0, 2, 0), (examples(), examples(1))
    here = run_trial(trial, *sets)
    with FakeGpu(float64=False):
        there = run_trial(trial, *([one.to(GPU) for one in pair] for pair in sets))
    assert there.pop("curves")["risk"] == pytest.approx(here.pop("curves")["risk"], rel=1e-3)
    assert there == pytest.approx(here, abs=1e-3)
