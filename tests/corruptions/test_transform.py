import pickle

import pytest
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2

import scotopic
from scotopic import InputError, RandomCorruption

IMAGE = torch.arange(3 * 16 * 20).reshape(3, 16, 20).remainder(251).byte()


def test_it_fits_a_compose_and_leaves_labels_and_masks_alone():
    steps = [v2.ToImage(), v2.ToDtype(torch.float32, True), RandomCorruption("contrast", 3)]
    mask, label = tv_tensors.Mask(IMAGE[0] > 9), torch.tensor(7)
    image, *rest = v2.Compose(steps)(v2.functional.to_pil_image(IMAGE), mask, label)
    assert isinstance(image, tv_tensors.Image)
    torch.testing.assert_close(image, scotopic.corrupt(IMAGE[None] / 255, "contrast", 3)[0])
    assert rest[0].equal(mask)
    assert rest[1] == 7


def test_bytes_and_pil_images_come_back_as_such():
    transform = RandomCorruption("brightness", 5)
    expected = (scotopic.corrupt(IMAGE[None] / 255, "brightness", 5)[0] * 255).round().byte()
    assert transform(IMAGE).equal(expected)
    assert v2.functional.pil_to_tensor(transform(v2.functional.to_pil_image(IMAGE))).equal(expected)


def test_each_call_and_each_image_of_a_batch_draws_afresh():
    results = RandomCorruption(["contrast", "brightness"], [0, 5])(IMAGE.expand(60, -1, -1, -1))
    assert len(results.unique(dim=0)) == 3
    noise = RandomCorruption(scotopic.Sensor(), 5)
    assert not noise(IMAGE).equal(noise(IMAGE))


class Pictures(Dataset):
    def __init__(self, transform):
        self.transform = pickle.loads(pickle.dumps(transform))

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.transform(torch.full((1, 8, 8), 0.5 + index * 1e-6))


@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
def test_a_seed_gives_the_same_pixels_with_any_number_of_workers():
    data = Pictures(RandomCorruption("gaussian_noise", 5, seed=3))
    alone, shared = (torch.cat(list(DataLoader(data, num_workers=n))) for n in (0, 2))
    assert alone.equal(shared)
    assert (alone[0] - alone[1]).std() > 0.1


def test_bad_input_is_named():
    with pytest.raises(InputError, match="Did you mean snow"):
        RandomCorruption("snw")
    with pytest.raises(InputError, match="from 0 to 5"):
        RandomCorruption(severity=6)
    with pytest.raises(InputError, match="before you normalise"):
        RandomCorruption()(IMAGE - 100.0)
    with pytest.raises(InputError, match="mode P"):
        RandomCorruption()(v2.functional.to_pil_image(IMAGE).convert("P"))
    with pytest.raises(InputError, match="ToImage"):
        RandomCorruption()(IMAGE.numpy())


def test_it_takes_resizings_overshoot_videos_and_grey_images_under_a_set():
    assert RandomCorruption(severity=0)(torch.full((1, 8, 8), 1 + 2e-7)).max() == 1
    video = tv_tensors.Video(IMAGE[:1].expand(80, -1, -1, -1))
    result = RandomCorruption("all", 5)(video)
    assert isinstance(result, tv_tensors.Video)
    assert (result != video).flatten(1).any(1).all()
