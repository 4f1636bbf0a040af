import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from scotopic.corruptions.registry import CORRUPTIONS
from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import corrupter_for

from helpers import assert_identical

# Each image's id, and its severity.
EXAMPLES = st.dictionaries(st.integers(0, 2**31), st.integers(0, 5), min_size=3, max_size=5)


@pytest.mark.parametrize("name", [*CORRUPTIONS, "night", "sensor"])
@settings(max_examples=4)
@given(
    examples=EXAMPLES,
    shape=st.tuples(st.sampled_from([1, 3, 4]), st.integers(1, 14), st.integers(1, 14)),
    ladder=st.sampled_from(["cifar", "imagenet64", "imagenet"]),
    seed=st.integers(0, 2**63 - 1),
    data=st.data(),
)
def test_an_images_pixels_follow_from_the_seed_and_its_id_in_any_company(
    name, examples, shape, ladder, seed, data
):
    shape = (3, *shape[1:]) if name == "saturate" else shape
    ids, severities = torch.tensor(list(examples.items())).T
    images = torch.rand(len(ids), *shape, generator=torch.Generator().manual_seed(seed))
    corrupter = corrupter_for(name, ladder)
    whole = corrupter(images, severities, Streams.of(ids, seed))
    assert whole.shape == images.shape
    assert 0 <= whole.min() <= whole.max() <= 1
    assert_identical(whole[severities == 0], images[severities == 0])
    rows = data.draw(st.lists(st.integers(0, len(ids) - 1), min_size=2, max_size=6))
    again = corrupter(images[rows], severities[rows], Streams.of(ids[rows], seed))
    torch.testing.assert_close(again, whole[rows], rtol=0, atol=1e-6)
