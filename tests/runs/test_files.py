import errno
from contextlib import nullcontext
from pathlib import Path

import pytest

from scotopic.runs import files


@pytest.mark.parametrize(("refusals", "content"), [(2, "new"), (99, "old")])
def test_a_file_that_another_program_holds_is_waited_for(tmp_path, monkeypatch, refusals, content):
    path, replace, held = tmp_path / "history", Path.replace, iter(range(1, refusals + 1))
    path.write_text("old")

    def as_on_windows(source, target):
        if next(held, 0):
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr(files.time, "sleep", lambda _: None)
    with pytest.raises(PermissionError, match="history") if content == "old" else nullcontext():
        files.write_atomically(path, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == [content]
