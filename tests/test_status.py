import threading

import scotopic
from scotopic import status


def test_a_silent_phase_is_printed_with_its_progress(monkeypatch):
    lines, printed = [], threading.Event()

    def record(line, **_):
        if "Counting" in line and "75%" in line:
            lines.append(line)
            printed.set()

    monkeypatch.setattr(status, "print", record, raising=False)
    monkeypatch.setattr(status, "_LONGEST_SILENCE", 0.01)
    with status.Heartbeat(shown=True), status.phase("Outer"):
        for number in status.tracked(range(4), "Counting"):
            if number == 3:
                assert printed.wait(60)
    assert lines[0].endswith(" s] Counting: 75%")


def test_phases_outside_a_run_do_nothing():
    assert list(status.tracked(iter("ab"), "Reading")) == ["a", "b"]
    assert status.elapsed_seconds() is None


def test_the_time_of_a_run_covers_more_than_its_epochs(calibrated):
    epochs = sum(epoch["train_seconds"] + epoch["val_seconds"] for epoch in calibrated.history)
    assert scotopic.Run(calibrated.folder).results["run_seconds"] > epochs
