import runpy
from pathlib import Path

import scotopic


def test_every_exported_name_loads_and_no_other_does():
    assert all(getattr(scotopic, name).__doc__ for name in scotopic.__all__)
    assert not hasattr(scotopic, "trian")


def test_the_reference_lists_the_names_signatures_and_flags():
    script = runpy.run_path(Path(__file__).parents[1] / "scripts/write_reference.py")
    remedy = "If the change is meant, and breaks no caller, run scripts/write_reference.py"
    for path, generate in script["PAGES"].items():
        assert path.read_text("utf-8") == generate(), remedy
