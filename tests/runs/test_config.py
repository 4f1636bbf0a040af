from hypothesis import given, settings
from hypothesis import strategies as st

from scotopic.methods.registry import METHODS, method_defaults
from scotopic.options.checks import validate_options
from scotopic.options.train import TrainOptions
from scotopic.planning.user_options import TRAIN_OPTIONS, options_in
from scotopic.runs.config import Record, write_config

AWKWARD = ["", "007", "true", "C:\\users\\new", 'a "b" #c', "'''", "a\r\nb", "[record]", "\0\x7f猫"]
TEXT = st.sampled_from(AWKWARD) | st.text()
NAMES = TEXT | st.lists(TEXT, min_size=1, max_size=3)
OPTIONS = st.fixed_dictionaries(
    {
        "method": st.sampled_from(list(METHODS)),
        **dict.fromkeys(("label_column", "split_by", "image_root"), TEXT),
        "group": NAMES,
    },
    optional={
        "report_by": NAMES,
        "split_names": st.lists(TEXT, min_size=3, max_size=3),
        "corruption": st.lists(st.sampled_from(["fog", "snow,sensor"]), min_size=1, max_size=3),
        "image_size": st.integers(1, 999) | st.just("320×240"),
        "photons": st.lists(st.floats(1e-3, 1e6), min_size=5, max_size=5),
        "gain": st.just("auto") | st.floats(0, 1),
        "lr": st.integers(1, 9) | st.floats(0, 1e30, exclude_min=True),
        "seed": st.integers(0, 2**63 - 1),
        "flip": st.booleans(),
    },
)


@settings(max_examples=15)
@given(OPTIONS)
def test_a_runs_checked_options_come_back_from_its_config(tmp_path_factory, values):
    checked = method_defaults(values["method"]) | validate_options(values, TRAIN_OPTIONS)
    options, path = TrainOptions.from_flat(checked), tmp_path_factory.getbasetemp() / "config.toml"
    write_config(path, options.flat(), Record("1", "auto", "", {}, []))
    assert TrainOptions.from_flat(options_in(path, ())) == options
