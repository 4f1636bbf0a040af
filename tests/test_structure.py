"""What `lint-imports` cannot see."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import scotopic
from scotopic.tasks.registry import TASKS

SOURCE = Path(scotopic.__file__).parent


def kind_checks(code):
    """The lines that compare something with a task's name or metric, or ask for its type."""
    words = {word for task in TASKS.values() for word in (task.name, task.metric.key)}
    names = {word.upper() for word in words} | {"ClassifyTask", "Restorer", "Pairs"}
    for node in ast.walk(ast.parse(code)):
        asks = isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance"
        if asks or isinstance(node, ast.Compare | ast.MatchValue):
            parts = list(ast.walk(node))
            constants = {one.value for one in parts if isinstance(one, ast.Constant)}
            used = {getattr(one, "id", None) or getattr(one, "attr", None) for one in parts}
            if constants & words or used & names:
                yield node.lineno


def test_nothing_outside_tasks_asks_which_task_it_has():
    asking = 'a = task == "restore"\nb = metric is metrics.PSNR\nc = isinstance(m, Restorer)'
    assert sorted(kind_checks(asking)) == [1, 2, 3]
    outside = (file for file in SOURCE.rglob("*.py") if SOURCE / "tasks" not in file.parents)
    found = {file: [*kind_checks(file.read_text("utf-8"))] for file in outside}
    assert {file: lines for file, lines in found.items() if lines} == {}


def test_no_module_imports_itself_by_any_way_round():
    graph = grimp.build_graph("scotopic", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_the_benchmarks_and_scripts_import_only_what_exists():
    root, missing = Path(__file__).parents[1], []
    for file in (*root.glob("benchmarks/*/*.py"), *root.glob("scripts/*.py")):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("scotopic"):
                names = [alias.name for alias in node.names]
                module = __import__(node.module, fromlist=names)
                missing += [f"{file.name}: {name}" for name in names if not hasattr(module, name)]
    assert missing == []
