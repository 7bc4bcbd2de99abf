"""Exposure steps, and the rule by which a real photo without a label counts as dark."""

from torch import Tensor

THIRD_STOP_DARKER = 2 ** (-1 / 3 / 2.2)  # The factor on gamma-encoded values.
MAX_DARK_MEAN = 0.2
HIGHLIGHT_LEVEL = 0.55
MAX_HIGHLIGHT_FRACTION = 0.05  # More is a well-lit subject before a dark background.


def is_dark(image: Tensor) -> bool:
    """Return whether the (3,H,W) `image`, in 0..1, is dark and has almost no highlights."""
    grey = image.mean(0)
    highlight_fraction = (grey > HIGHLIGHT_LEVEL).float().mean()
    return bool(grey.mean() < MAX_DARK_MEAN and highlight_fraction < MAX_HIGHLIGHT_FRACTION)
