import pytest
import torch

import scotopic
from scotopic.models.image_model import ImageModel
from scotopic.tasks.restore.model import Restorer
from scotopic.training.step import Step

from helpers import QUICK, UNTRIED, arrays, pairs, pictures, write_folders, write_pairs


def test_running_out_of_memory_names_the_options_and_the_run_resumes(tmp_path, monkeypatch):
    usual, steps = Step._train, []

    def greedy(step, batch):
        steps.append(step)
        if len(steps) > 7 and step._accumulate == 1:
            torch.empty(2**60, dtype=torch.uint8)
        return usual(step, batch)

    monkeypatch.setattr(Step, "_train", greedy)
    with pytest.raises(scotopic.TrainingError, match="--batch-size 16.*--resume --accumulate 2"):
        scotopic.train(arrays(), tmp_path, **QUICK)
    first = scotopic.Run(tmp_path).history
    run = scotopic.train(arrays(), tmp_path, resume=True, accumulate=2, precision="bfloat16")
    assert run.history[:1] == first
    assert [epoch["ran_on"]["precision"] for epoch in run.history] == ["float32", "bfloat16"]


def test_more_parts_than_images_are_not_advised(tmp_path, monkeypatch):
    monkeypatch.setattr(Step, "_train", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(scotopic.TrainingError, match="--accumulate 16. The micro-batch size"):
        scotopic.train(arrays(), tmp_path, accumulate=16, **QUICK)


def test_other_errors_are_left_as_they_are(tmp_path, monkeypatch):
    monkeypatch.setattr(Step, "_train", lambda *_: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError, match="size"):
        scotopic.train(arrays(), tmp_path, **QUICK)


FULL = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Return a trained run, its data and files to predict, for each task."""
    root, options = tmp_path_factory.mktemp("memory"), {"epochs": 1, "progress": False}
    classifier = scotopic.train(arrays(), root / "classifier", **QUICK | UNTRIED)
    paired = write_pairs(root / "pairs", *pairs(16))
    restorer = scotopic.train(paired, root / "restorer", patch_size=16, device="cpu", **options)
    return {
        "classify": (classifier, arrays(), write_folders(root / "files", *pictures(3))),
        "restore": (restorer, write_pairs(root / "new", *pairs(4, seed=1)), paired / "input"),
    }


def limit_batch_size(max_size, monkeypatch, error=FULL):
    """Make models raise `error` on batches above `max_size`. Return a list of the refused sizes."""
    refused = []

    def limited(usual):
        def run(model, images):
            if len(images) > max_size:
                refused.append(len(images))
                raise error
            return usual(model, images)

        return run

    monkeypatch.setattr(ImageModel, "_logits", limited(ImageModel._logits))
    monkeypatch.setattr(Restorer, "_run", limited(Restorer._run))
    return refused


def reported_numbers(verb, run, data, files, out):
    """Run the command `verb`, and return some numbers from its results to compare."""
    if verb == "predict":
        return [row[-1] for row in scotopic.predict(run, files, out, device="cpu")]
    if verb == "evaluate":
        groups = scotopic.evaluate(run, data, out, device="cpu")["test"]["groups"]
        return [group["loss"] for group in groups.values()]
    diagnosis = scotopic.diagnose(run, data, out, device="cpu", images=3, measures=["sharpness"])
    return [group["sharpness"][-1]["value"] for group in diagnosis["models"][0]["groups"].values()]


@pytest.mark.parametrize(
    ("task", "verb"),
    [
        *(("classify", verb) for verb in ("predict", "evaluate", "diagnose")),
        *(("restore", verb) for verb in ("evaluate", "diagnose")),
    ],
)
def test_smaller_batches_give_the_same_figures(task, verb, runs, tmp_path, monkeypatch):
    usual = reported_numbers(verb, *runs[task], tmp_path / "usual")
    refused = limit_batch_size(2 if task == "classify" else 1, monkeypatch)
    assert reported_numbers(verb, *runs[task], tmp_path / "tight") == pytest.approx(
        usual, 1e-3, 1e-5
    )
    assert refused


@pytest.mark.parametrize("verb", ["predict", "evaluate", "diagnose"])
@pytest.mark.parametrize("task", ["classify", "restore"])
def test_no_room_for_one_image_is_explained(task, verb, runs, tmp_path, monkeypatch):
    limit_batch_size(0, monkeypatch)
    with pytest.raises(scotopic.TrainingError, match="Memory ran out on the GPU.*--device cpu"):
        reported_numbers(verb, *runs[task], tmp_path / "out")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("MPS backend out of memory (MPS allocated: 9.00 GB)", "on the GPU"),
        (
            "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
            "on the GPU",
        ),
        ("DefaultCPUAllocator: can't allocate memory", "ran out. Close other programs"),
        ("mat1 and mat2 shapes cannot be multiplied", "^mat1"),
    ],
)
def test_each_allocator_is_recognised_and_nothing_else(text, message, runs, tmp_path, monkeypatch):
    limit_batch_size(0, monkeypatch, RuntimeError(text))
    with pytest.raises(RuntimeError, match=message):
        reported_numbers("predict", *runs["classify"], tmp_path / "out")
