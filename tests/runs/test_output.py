import pytest

from scotopic import InputError
from scotopic.runs.output import Output


def output(path, reuse=False):
    return Output(path, overwrite=reuse, remedy="Remedy.")


def test_two_writers_that_start_together_do_not_both_get_the_folder(tmp_path):
    with output(tmp_path / "run") as first, output(tmp_path / "run") as second:
        first.create()
        with pytest.raises(InputError, match="Another run"):
            second.create()


def test_a_folder_that_was_filled_while_the_data_loaded_is_not_taken(tmp_path):
    with output(tmp_path) as slow:
        (tmp_path / "config.toml").touch()
        with pytest.raises(InputError, match="Another run"):
            slow.create(replacing=["config.toml"])
    assert (tmp_path / "config.toml").exists()


def test_a_used_folder_is_refused_untouched(tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(InputError, match="holds thesis.txt. Remedy"), output(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize("name", ["file", "file/run"])
def test_a_file_in_the_way_is_named(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="file is a file"), output(tmp_path / name, reuse=True):
        pass
