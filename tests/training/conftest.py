import numpy as np
import pytest

from tests.support import make_small_photo, save_image
from tests.training.support import PUBLISHED_LAYOUTS


@pytest.fixture
def data_root(tmp_path):
    """A tiny data root in the standard layout."""
    root = tmp_path / "data"
    photo = make_small_photo(300, 300)
    clean = ["train/bsds500", "train/div2k", "train/cid22", "train/clic", "train/sun-hays"]
    for i, directory in enumerate([*clean, "validate/div2k", "test/cbsd68"]):
        for j in range(3):
            save_image(
                root / directory / f"{j}.png", photo[20 * i : 20 * i + 100, 60 * j : 60 * j + 110]
            )
    for i, directory in enumerate(["train/lol", "validate/lol", "test/lol"]):
        target = np.ascontiguousarray(photo[200:, 90 * i : 90 * i + 100])
        save_image(root / directory / "input/1.png", target // 8)
        save_image(root / directory / "target/1.png", target)
    others = ["osie", "imagenet", "inria", "rendered", "hazy-streets", "foggy-roads"]
    others += ["voc", "exdark", "night-skies"]
    for i, directory in enumerate(
        [*(f"train/{n}" for n in others), "validate/osie", "validate/rendered"]
    ):
        save_image(root / directory / "0.png", photo[15 * i : 15 * i + 100, 190:])
    for i, directory in enumerate(
        ["train/sice", "validate/sice", "train/polyu", "train/close-ups", "train/lol-v2-synthetic"]
    ):
        for role, divisor in (("input", 2), ("target", 1)):
            save_image(
                root / directory / role / "1.png", photo[140:240, 50 * i : 50 * i + 100] // divisor
            )
    for i, layout in enumerate(PUBLISHED_LAYOUTS.values()):
        for name in layout:
            save_image(
                root / "papers" / name, photo[10 * i : 10 * i + 40, :50] // (1 + len(name) % 3)
            )
    return root
