"""A photo, and the same one shaken."""

import numpy as np
import torch

from restorelab.degradations import convolve
from restorelab.inference.deconvolution.kernel import center_kernel
from restorelab.photo import read_photo
from restorelab.photo.tensors import to_array, to_tensor
from tests.support import EXAMPLE

SHARP = read_photo(EXAMPLE["noise"].clean).crop(np.s_[20:308, 80:368])


def make_hook_kernel():
    """A path that a mirror or a half turn would change."""
    kernel = torch.zeros(15, 15)
    kernel[4, 2:12] = kernel[4:12, 11] = 1
    return center_kernel(kernel / kernel.sum())


def shake_photo(photo=SHARP, kernel=None):
    kernel = make_hook_kernel() if kernel is None else kernel
    blurred = convolve(to_tensor(photo.to_rgb()), kernel[None, None])
    return photo.with_rgb(to_array(blurred))
