"""A shaken photo compared with a noisy one, for which the detail stage runs on every tile."""

from functools import partial

import restorelab
from benchmarks.harness.photos import SIZES, make_mosaic
from benchmarks.harness.timing import measure_seconds
from restorelab.degradations import MotionBlur, RandomSampler
from restorelab.examples import EXAMPLES
from restorelab.photo.tensors import to_array, to_tensor


def main() -> None:
    sharp = make_mosaic(EXAMPLES[0].clean, "1 MP")
    blurred = MotionBlur((24, 24))(to_tensor(sharp.to_rgb()), RandomSampler(0))
    for size in ("0.2 MP", "1 MP", "12 MP"):
        shaken = sharp.with_rgb(to_array(blurred)).resize(*SIZES[size])
        noisy = make_mosaic(EXAMPLES[0].degraded, size)
        status = "no kernel" if restorelab.restore(shaken).kernel is None else "deconvolved"
        shaken_seconds = measure_seconds(partial(restorelab.restore, shaken))
        noisy_seconds = measure_seconds(partial(restorelab.restore, noisy))
        print(
            f"{size}: shaken ({status}) {shaken_seconds:.2f} s, noisy {noisy_seconds:.2f} s, "
            f"{shaken_seconds / noisy_seconds:.1f}×"
        )
