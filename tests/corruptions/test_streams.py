import pytest
import torch
from scipy import stats

from scotopic.corruptions.streams import Streams, _scramble, _scramble_on_any_device


def splitmix64(state, count):
    """Yield `count` outputs of the published generator, computed with Python's exact integers."""
    for _ in range(count):
        state = z = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


@pytest.mark.parametrize("key", [0, 1234567, -1, -(2**63), 2**63 - 1])
def test_words_are_the_splitmix64_sequence(key):
    words = Streams(torch.tensor([key])).words(200).view(torch.int64)[0]
    assert [word % 2**64 for word in words.tolist()] == list(splitmix64(key, 100))


def test_other_devices_scramble_to_the_same_bits_as_the_cpu():
    states = torch.randint(-(2**63), 2**63 - 1, (1000,))
    assert torch.equal(_scramble_on_any_device(states.clone()), _scramble(states))


@pytest.mark.parametrize(("draw", "law"), [("uniform", "uniform"), ("normal", "norm")])
@pytest.mark.parametrize(("examples", "each"), [(1, 99_999), (100_000, 1)])
def test_draws_follow_their_law_within_and_across_examples(draw, law, examples, each):
    values = getattr(Streams.of(torch.arange(examples), 0), draw)(each)
    assert stats.kstest(values.flatten().double(), law).pvalue > 1e-3


def test_examples_forks_and_paths_are_uncorrelated():
    streams = Streams.of(torch.arange(2), 0, "a")
    others = [streams.fork("x"), streams.fork("y"), Streams.of(torch.arange(2), 1, "a")]
    draws = torch.cat([stream.normal(40_000) for stream in (streams, *others)])
    assert (draws.corrcoef() - torch.eye(8)).abs().max() < 0.02
