"""The shaken example and the mixture show what their buttons promise."""

import pytest

import restorelab
from restorelab import examples
from tests.support import compute_psnr


@pytest.mark.parametrize(
    ("path", "make_example", "expected_found", "has_kernel"),
    [
        (examples.SHAKE_EXAMPLE, examples.make_shake_example, {"blur"}, True),
        (examples.MIXTURE_EXAMPLE, examples.make_mixture_example, {"rain", "haze", "noise"}, False),
    ],
    ids=["shake", "mixture"],
)
def test_an_example_is_reproducible_diagnosed_and_restored(
    path, make_example, expected_found, has_kernel
):
    degraded, clean = make_example()
    assert compute_psnr(path, degraded) > 60
    result = restorelab.restore(path)
    assert set(result.found) == expected_found
    assert (result.kernel is not None) == has_kernel
    assert compute_psnr(result.photo, clean) > compute_psnr(degraded, clean) + 5
