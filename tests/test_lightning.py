import lightning
import pytest
import torch

import scotopic
from scotopic.lightning import Module
from scotopic.methods import SharpDRO

from helpers import Rig, assert_identical, batch, network

# Ignore Lightning's advice on data loaders, and its own use of deprecated torch features.
pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore::UserWarning")

BATCHES = [batch(seed=seed) for seed in range(3)]


def fitted(folder, epochs, checkpoint=None, **options):
    module = Module(
        network(batch_norm=True),
        SharpDRO(4, eta=1.0),
        lambda parameters: torch.optim.SGD(parameters, 0.1, momentum=0.9, weight_decay=5e-4),
        scheduler=halving,
    )
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    trainer = lightning.Trainer(
        max_epochs=epochs, default_root_dir=folder, accelerator="cpu", **quiet | options
    )
    loader = torch.utils.data.DataLoader(BATCHES, batch_size=None)
    trainer.fit(module, loader, ckpt_path=checkpoint)
    return trainer, module


def halving(optimizer):
    return torch.optim.lr_scheduler.StepLR(optimizer, 2, gamma=0.5)


def test_three_batches_are_three_steps_and_the_checkpoint_resumes_as_a_plain_loop(tmp_path):
    trainer, _ = fitted(tmp_path, 1)
    assert trainer.global_step == 3
    trainer, module = fitted(tmp_path, 2, trainer.checkpoint_callback.best_model_path)
    assert trainer.global_step == 6
    rig = Rig(SharpDRO(4, eta=1.0), network(batch_norm=True))
    scheduler = halving(rig.optimizer)
    for tensors in BATCHES * 2:
        rig.step(*tensors)
        scheduler.step()
    assert_identical(module.model.state_dict(), rig.model.state_dict())


def test_a_batch_of_another_form_is_refused(tmp_path, monkeypatch):
    images, labels, _ = batch()
    monkeypatch.setitem(globals(), "BATCHES", [{"image": images, "label": labels}])
    with pytest.raises(scotopic.InputError, match="collate_fn"):
        fitted(tmp_path, 1)


def test_lightnings_own_scaler_is_refused(tmp_path):
    plugin = lightning.pytorch.plugins.MixedPrecision("16-mixed", "cpu")
    with pytest.raises(scotopic.InputError, match="precision='float16'"):
        fitted(tmp_path, 1, plugins=[plugin])
