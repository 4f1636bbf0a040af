import logging
import subprocess
import sys

import numpy as np

import scotopic
from scotopic.cli import main

from helpers import pictures, write_manifest

WARNING = "test images share their value of site"


def test_a_warning_is_repeated_last_and_leads_the_report_also_after_resuming(tmp_path, capsys):
    data = write_manifest(tmp_path, *pictures(), site=np.arange(90) % 4)
    command = ["train", str(data), "--out", str(tmp_path / "run"), "--model", "small"]
    command += ["--epochs", "1", "--no-calibrate"]
    for more in ([], ["--resume"]):
        assert main([*command, *more]) == 0
        lines = capsys.readouterr().err.splitlines()
        (warning,) = scotopic.Run(tmp_path / "run").results["warnings"][-1:]
        assert WARNING in warning
        assert lines.count(f"warning: {warning}") == 2
        assert lines[-1].startswith("warning: ")
        assert any(line.startswith("Images are not mirrored") for line in lines)
        page = (tmp_path / "run/report.html").read_text("utf-8")
        assert page.index(WARNING) < page.index("<h1>") < page.index("Images are not mirrored")


def test_python_shows_both_levels_unless_logging_is_set_up():
    code = "from scotopic.messages import *; import logging; "
    code += "log_notes(['plain', WarningNote('grave')]); "
    code += "logging.basicConfig(format='%(levelname)s'); log_notes(['again'])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stderr.splitlines() == [
        "plain",
        "warning: grave",
        logging.getLevelName(logging.INFO),
    ]
