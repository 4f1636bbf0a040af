"""A task is one file and one registration. This one predicts a number for each image."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

import scotopic
from scotopic.cli import main
from scotopic.data.context import LoadContext
from scotopic.data.feeding.batch import ALONE, Batch
from scotopic.data.inputs import Failures, checked_paths, image_files
from scotopic.data.sources import Source
from scotopic.data.splitting import with_missing_splits
from scotopic.evaluation.eval_set import EvalSet
from scotopic.evaluation.intervals import mean_with_interval
from scotopic.evaluation.results import write_scores
from scotopic.methods.losses import squared_error
from scotopic.planning.plan import Plan, described, run_fingerprints
from scotopic.planning.recipes import Defaults, Recipe, TrainingData, always, resolve
from scotopic.reports.metrics import METRICS, Metric
from scotopic.runs.models import read_model, write_model
from scotopic.tasks.base import Interface, Task
from scotopic.tasks.table import TASKS, register
from scotopic.training.workload import Workload

from helpers import exporting, write_folders

CLOSENESS = Metric("closeness", "closeness", "%", "points", 100, 1, 1)
DEFAULTS = {"corruption": "none", "loss": "mse", "epochs": 12, "batch_size": 8, "lr": 0.2}
RECIPE = Recipe("measure", [Defaults("", always, DEFAULTS)])


@dataclass(frozen=True)
class Blueprint:
    shape: tuple[int, ...]


def network(blueprint):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(blueprint.shape[0], 1))


def examples(split, ids):
    """A folder's name is the number of its images."""
    numbers = torch.tensor(list(map(float, split.classes)))
    return split.images(ids), numbers[split.labels[ids], None]


@torch.no_grad()
def scored(model, eval_set):
    images, targets = examples(eval_set.split, torch.arange(len(eval_set.split)))
    errors = (model.eval()(images) - targets).abs()[:, 0]
    score = mean_with_interval(1 - errors, 1) | {"loss": float(errors.square().mean())}
    return eval_set.summary({"all": score}) | {"metric": CLOSENESS.key}, 1 - errors


def write_results(folder, model, eval_set, facts):
    test, scores = scored(model, eval_set)
    write_scores(folder, CLOSENESS, {**facts, "test": test}, {"groups": {"all": scores}})


class Measuring(Workload):
    def __init__(self, plan):
        self.plan, self.blueprint = plan, Blueprint(plan.train.shape)
        self.loss, self.output_shape = squared_error, (1,)
        self.steps_per_epoch = len(plan.train) // plan.options.batch_size

    def group_sizes(self):
        return [len(self.plan.train)]

    def batches(self, epoch, *, balanced=False, shard=ALONE):
        order = np.random.default_rng(epoch).permutation(len(self.plan.train))
        for ids in torch.from_numpy(order).tensor_split(self.steps_per_epoch):
            images, targets = examples(self.plan.train, ids)
            yield Batch((images,), targets, ids=ids)

    def new_model(self, *, resuming):
        return network(self.blueprint)

    def validate(self, model, spread):
        return scored(model, self.plan.val)[0]

    def save(self, folder, weights):
        write_model(folder, self.plan.options, self.blueprint, weights)


class MeasuringPlan(Plan):
    def headline(self):
        return "One number for each image"

    def workload(self):
        return Measuring(self)

    def write_results(self, folder, model, facts):
        write_results(folder, model, self.test, facts)


def read(data):
    source = Source.of(data, LoadContext())
    return source.read(source.own_shape())


def plan(data, given, progress, cluster):
    found = read(data)
    options = resolve(RECIPE, given, TrainingData(len(found["train"])))
    splits = with_missing_splits(found, options.benchmark_seed, None)
    val, test = (EvalSet(splits[name], None, 0, name) for name in ("val", "test"))
    description = described(data, found["train"].shape, splits, options)
    prints = run_fingerprints(found, options)
    return MeasuringPlan(options, splits["train"], val, test, prints, description, [])


def evaluate(request):
    model = read_model(request.model, Blueprint, allow_code=False).build(network)
    request.output.create()
    whole = EvalSet(read(request.data)["train"], None, 0, "test")
    write_results(request.output.path, model, whole, {"notes": []})


def predict(saved, request):
    model = saved.build(network)
    for file in image_files(checked_paths(request.paths), request.context, Failures()):
        yield file, model(scotopic.read_image(file)[None]).item()


MEASURE = Task(
    recipe=RECIPE,
    metric=CLOSENESS,
    options=(),
    plan=plan,
    blueprint=Blueprint,
    loaded=network,
    interface=lambda blueprint: Interface(blueprint.shape, 1, ["number"], {}),
    evaluate=evaluate,
    predict=predict,
    print_results=lambda results: print(f"Closeness: {results['test']['mean']:.2f}"),
    print_predictions=lambda rows, out: print(*(f"{number:.1f}" for _, number in rows)),
)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Images as bright as their folder's name says, and a run on them."""
    root, levels = tmp_path_factory.mktemp("measure"), np.arange(60) % 3
    images = 51 + 77 * levels[:, None, None] + np.random.default_rng(0).integers(-9, 9, (60, 8, 8))
    write_folders(root / "data", images.astype(np.uint8), levels, ("0.2", "0.5", "0.8"))
    register(MEASURE)
    assert main(["train", str(root / "data"), "--out", str(root / "run"), "--task", "measure"]) == 0
    yield root
    del TASKS["measure"], METRICS["closeness"]


def test_it_trains_by_its_own_recipe_and_loads(root):
    results = scotopic.Run(root / "run").results
    assert (DEFAULTS | {"task": "measure", "method": "erm"}).items() <= results["options"].items()
    assert results["test"]["mean"] > 0.98
    grey = torch.full((1, 1, 5, 5), 0.35)
    assert scotopic.load(root / "run")(grey).item() == pytest.approx(0.35, abs=0.02)


def test_it_is_evaluated_and_predicts(root, tmp_path, capsys):
    results = scotopic.evaluate(root / "run", root / "data", tmp_path / "scores")
    assert (results["test"]["images"], results["test"]["mean"] > 0.98) == (60, True)
    assert main(["predict", str(root / "run"), str(root / "data/0.8"), "--out", "unused"]) == 0
    assert capsys.readouterr().out.split() == ["0.8"] * 20


@exporting
def test_it_is_exported(root, tmp_path):
    import onnxruntime

    scotopic.export(root / "run", tmp_path / "m.onnx")
    grey = {"images": np.full((1, 1, 7, 9), 0.65, np.float32)}
    (number,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["number"], grey)
    assert number.item() == pytest.approx(0.65, abs=0.02)


def test_its_methods_are_compared(root, tmp_path):
    options = {"task": "measure", "methods": ["erm", "sam"], "seeds": [0, 1], "progress": False}
    results = scotopic.compare(root / "data", tmp_path, **options)
    assert sorted(results["tests"]["test"]["ranking"]) == ["erm", "sam"]
    assert "closeness in %" in (tmp_path / "table.md").read_text("utf-8")


def test_the_options_of_other_tasks_are_refused(root, tmp_path):
    with pytest.raises(scotopic.InputError, match="--patch-size is for --task restore.*to measure"):
        scotopic.train(root / "data", tmp_path, task="measure", patch_size=8)
    with pytest.raises(scotopic.InputError, match="Runs that measure have no diagnosis"):
        scotopic.diagnose(root / "run")
