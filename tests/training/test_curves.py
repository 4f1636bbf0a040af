import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import scotopic
from scotopic import errors

from helpers import QUICK, arrays


def test_the_curves_are_the_history_once_over_and_go_with_their_run(tmp_path):
    scotopic.train(arrays(), tmp_path, method="groupdro", tensorboard=True, **QUICK)
    history = scotopic.train(arrays(), tmp_path, resume=True, progress=False).history
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for tag, values in {
        "train/loss": [epoch["train_loss"] for epoch in history],
        "val_score/5": [epoch["val"]["groups"]["5"]["value"] for epoch in history],
        "group_weights/5": [epoch["group_weights"][5] for epoch in history],
    }.items():
        assert [point.step for point in events.Scalars(tag)] == [1, 2]
        assert [point.value for point in events.Scalars(tag)] == pytest.approx(values)
    scotopic.train(arrays(), tmp_path, overwrite=True, **QUICK)
    assert not list((tmp_path / "tensorboard").iterdir())


def test_a_missing_extra_is_named_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    with pytest.raises(scotopic.InputError, match="pip install tensorboard"):
        scotopic.train(arrays(), tmp_path / "run", tensorboard=True)
    assert not (tmp_path / "run").exists()
