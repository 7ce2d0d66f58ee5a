"""Seeded crops of the colour photos that ship inside the scikit-image wheel.

Calibration and test crops come from different photos, so accuracy is measured on unseen scenes.
"""

from collections.abc import Sequence

import skimage.data
import torch
from torchvision.transforms import v2

CALIBRATION_PHOTOS = ("astronaut", "coffee", "hubble_deep_field", "immunohistochemistry")
TEST_PHOTOS = ("chelsea", "rocket", "stereo_motorcycle")

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


def calibration_crops(size: int = 224) -> torch.Tensor:
    """32 normalized crops of four photos, as [32, 3, size, size]."""
    return _crops(CALIBRATION_PHOTOS, 8, size)


def evaluation_crops(size: int = 224) -> torch.Tensor:
    """18 normalized crops of three other photos, as [18, 3, size, size]."""
    return _crops(TEST_PHOTOS, 6, size)


def _photo(name: str) -> torch.Tensor:
    pixels = getattr(skimage.data, name)()
    if isinstance(pixels, tuple):  # A stereo pair and its disparity map.
        pixels = pixels[0]
    return torch.tensor(pixels).permute(2, 0, 1)


def _crops(names: Sequence[str], crops_per_photo: int, size: int) -> torch.Tensor:
    crop = v2.Compose(
        [
            v2.ToDtype(torch.float32, scale=True),
            v2.RandomResizedCrop(size, scale=(0.3, 1.0)),
            v2.Normalize(_IMAGENET_MEAN, _IMAGENET_STD),
        ]
    )
    photos = [_photo(name) for name in names]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        # Photos alternate, so that any leading slice of the crops sees all of them.
        crops = [crop(photo) for _ in range(crops_per_photo) for photo in photos]
    return torch.stack(crops).contiguous()
