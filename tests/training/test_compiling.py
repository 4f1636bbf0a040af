from functools import partial

import pytest
import torch

import scotopic
from scotopic.training.compiling import Compiled

from helpers import NOISY, QUICK, Rig, arrays, assert_identical, batch, network, weights_of


def two_steps(wrap):
    model = network(batch_norm=True, dropout=0.5)
    rig = Rig("sharpdro", wrap(model))
    torch.manual_seed(0)
    rig.after(batch(32), batch(31))
    return rig.model, model.state_dict()


def test_the_trial_passes_leave_no_trace_and_their_time_is_counted(monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    compiled, state = two_steps(Compiled)
    assert compiled.works
    assert compiled.seconds > 0
    torch.testing.assert_close(state, two_steps(lambda model: model)[1], rtol=0, atol=1e-12)


@pytest.mark.parametrize("fails", ["at once", "forward", "backward"])
def test_without_a_compiler_the_run_is_the_eager_one_and_says_so(
    fails, trained, tmp_path, monkeypatch, caplog
):
    def fail(*_):
        raise RuntimeError("no compiler")

    def broken(model, **_):
        def run(images):
            outputs = model(images)
            outputs.register_hook(fail)
            return outputs

        return {"forward": fail, "backward": run}.get(fails) or fail()

    monkeypatch.setattr(torch, "compile", broken)
    options = QUICK | NOISY | {"epochs": 4}
    run = scotopic.train(arrays(), tmp_path, compile=True, **options)
    assert caplog.text.count("cannot be compiled, so it runs as it is. RuntimeError: no comp") == 1
    assert not run.results["ran_on"]["compiled"]
    assert_identical(weights_of(run), weights_of(trained))
