"""Runs the frozen encoders on examples, and caches each feature vector by its input's content."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from restorelab.atomic import write_bytes_atomic
from restorelab.models.hardware import enable_mixed_precision
from restorelab.models.restorer import Restorer
from restorelab.models.scene import SceneStage
from restorelab.models.steering import to_override_tensor
from restorelab.names import SCENE_DEGRADATIONS
from train.classifiers.examples import ClassifierExample

BATCH_SIZE = 8
Examples = Sequence[ClassifierExample]


class FeatureCache:
    """One encoder's feature vectors. The name of `path` must identify the encoder's weights."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._vectors = safetensors.torch.load(path.read_bytes()) if path.exists() else {}
        self._saved_count = len(self._vectors)

    def get_or_compute(
        self, examples: Examples, compute: Callable[[Examples], Tensor], context: str = ""
    ) -> Tensor:
        """Return (N,F) features. `context` names whatever else `compute` depends on."""
        keys = [context + _hash_example(example) for example in examples]
        by_key = dict(zip(keys, examples, strict=True))
        missing = [key for key in by_key if key not in self._vectors]
        for start in range(0, len(missing), BATCH_SIZE):
            batch = missing[start : start + BATCH_SIZE]
            features = compute([by_key[key] for key in batch])
            self._vectors.update(zip(batch, map(torch.clone, features), strict=True))
        return torch.stack([self._vectors[key] for key in keys])

    def close(self) -> None:
        """Write any new vectors to the file."""
        if len(self._vectors) > self._saved_count:
            write_bytes_atomic(self._path, safetensors.torch.save(self._vectors))


def _hash_example(example: ClassifierExample) -> str:
    digest = hashlib.sha256(example.thumbnail.contiguous().numpy())
    digest.update(example.crops.contiguous().numpy())
    return digest.hexdigest()[:20]


def stack_thumbnails(examples: Examples) -> Tensor:
    return torch.stack([example.thumbnail for example in examples]) / 255


def extract_detail_features(
    examples: Examples, network: Restorer, scene: SceneStage, present: Sequence[str]
) -> Tensor:
    """Return (N,F) features of the crops, after correcting the scene degradations in `present`."""
    amounts = {name: float(name in present) for name in SCENE_DEGRADATIONS}
    overrides = to_override_tensor(amounts, SCENE_DEGRADATIONS)
    device = next(network.parameters()).device
    rows = []
    for example in examples:
        image = original = example.crops / 255
        if overrides.any():
            correction = scene.predict(stack_thumbnails([example]), overrides).correction
            assert correction
            crops = zip(original.split(1), example.corners, strict=True)
            image = torch.cat([correction.apply(x, example.size, corner) for x, corner in crops])
        with enable_mixed_precision(device):
            rows.append(network.extract_features(image.clamp(0, 1).to(device), original.to(device)))
    return torch.cat(rows).cpu()
