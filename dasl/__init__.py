"""DASL: decomposition ascribed synergistic learning, and the paper's baseline networks."""

from dasl.airnet import AirNet
from dasl.dgunet import DGUNet
from dasl.losses import decomposition_loss, orthogonality_loss
from dasl.mprnet import MPRNet
from dasl.network import DASL
from dasl.operators import SVAO, SVEO

__all__ = [
    "DASL",
    "SVAO",
    "SVEO",
    "AirNet",
    "DGUNet",
    "MPRNet",
    "decomposition_loss",
    "orthogonality_loss",
]
