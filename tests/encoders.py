"""A tiny stand-in for DINOv2, with random weights in the Hub's layout."""

import safetensors.torch
import torch

WIDTH = 64
LAYER_SHAPES = {
    **{f"attention.attention.{name}": (WIDTH, WIDTH) for name in ("query", "key", "value")},
    "attention.output.dense": (WIDTH, WIDTH),
    "mlp.fc1": (16, WIDTH),
    "mlp.fc2": (WIDTH, 16),
    "norm1": (WIDTH,),
    "norm2": (WIDTH,),
}


def write_tiny_dinov2(directory, seed=0):
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, 14, 14)}
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 10, WIDTH),
    }
    for index in range(4):
        layers |= {f"encoder.layer.{index}.{name}": shape for name, shape in LAYER_SHAPES.items()}
        shapes |= {f"encoder.layer.{index}.layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator = torch.Generator().manual_seed(seed)
    weights = {name: torch.randn(shape, generator=generator) / 4 for name, shape in shapes.items()}
    directory.mkdir(exist_ok=True)
    safetensors.torch.save_file(weights, directory / "model.safetensors")
    return directory
