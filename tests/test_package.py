import re
import tomllib
from pathlib import Path

from scotopic.errors import EXTRAS

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def test_errors_know_the_extras_that_are_declared():
    declared = {
        extra: tuple(re.split("[>=<]", one)[0] for one in packages)
        for extra, packages in PROJECT["project"]["optional-dependencies"].items()
        if extra != "dev"
    }
    assert declared == EXTRAS


def test_the_wheel_takes_every_file_that_is_not_code():
    package = ROOT / "src/scotopic"
    patterns = PROJECT["tool"]["setuptools"]["package-data"]["scotopic"]
    taken = {file for pattern in patterns for file in package.glob(pattern)}
    files = filter(Path.is_file, package.rglob("[!.]*"))
    assert taken == {file for file in files if file.suffix not in (".py", ".pyc")}
