"""The scorecard's rows: the samples, settings and metric of each."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from restorelab import degradations as make
from restorelab.degradations import Degradation
from restorelab.examples import EXAMPLES
from restorelab.settings import Settings, get_option_name
from train.data.layouts import find_pairs, log_dataset
from train.data.manifest import filter_unseen_pairs
from train.errors import TrainingError
from train.evaluation import metrics, samples
from train.evaluation.metrics import Metric


@dataclass(frozen=True)
class TestSet:
    title: str
    degradations: tuple[str, ...] | None  # The true labels, or None if they are unknown.
    photos: samples.SampleSource
    metric: Metric = metrics.QUALITY
    settings: Settings = Settings()
    shake: bool = True  # Whether the shake stage may run.
    is_default: bool = True  # If False, it is scored only when `--test` names it.
    # What a metric does not need is not run. "tone" is only the scene stage; "decisions" also
    # classifies noise, rain and blur, but does not remove them.
    extent: Literal["result", "decisions", "tone"] = "result"
    restores_reference: bool = False  # Whether the result is compared with the reference's result.


def _make_settings(**overrides: Any) -> Settings:
    return Settings(**overrides)


_NOISY = samples.make_synthetic_source("cbsd68", make.GaussianNoise((25, 25)))
_RAINY = samples.make_paired_source("rain100l")
_NOISE = make.GaussianNoise((15, 15))
_STEERING = {
    "noise-off": TestSet(
        "CBSD68 σ25, noise off, against the input",
        None,
        samples.use_input_as_reference(_NOISY),
        metrics.UNCHANGED,
        Settings(noise="off"),
    ),
    "rain-off": TestSet(
        "Rain100L, rain off, against the input",
        None,
        samples.use_input_as_reference(_RAINY),
        metrics.UNCHANGED,
        Settings(rain="off"),
    ),
    "rain-kept": TestSet(
        "Rain100L and σ15, rain off, against the rainy photo",
        None,
        samples.add_degradations(
            samples.use_input_as_reference(samples.take_every(4, _RAINY)), _NOISE
        ),
        settings=Settings(rain="off"),
    ),
    "wrong-prompt-noise": TestSet(
        "CBSD68 σ25, the prompt for rain forced",
        None,
        samples.take_every(4, _NOISY),
        settings=Settings(noise="off", rain="on"),
    ),
    "wrong-prompt-rain": TestSet(
        "Rain100L, the prompt for noise forced",
        None,
        samples.take_every(4, _RAINY),
        settings=Settings(noise="on", rain="off"),
    ),
    **{
        f"{get_option_name(example.degradation)}-{amount}": TestSet(
            f"Kodak24, {example.degradation} at {amount}",
            None,
            samples.make_level_source(example.degradation, example.level),
            metrics.CHANGE,
            _make_settings(**{get_option_name(example.degradation): amount}),
        )
        for example in EXAMPLES
        for amount in (0.5, 1, 1.5)
    },
}
_HAZE = make.Haze((0.5, 0.9))
_DEFOCUS = make.Defocus((2, 3))
_DARK = make.LowLight((3, 8))
_MIXTURES: dict[tuple[str, str], tuple[Degradation, Degradation]] = {
    ("rain", "noise"): (make.Rain(), _NOISE),
    ("haze", "noise"): (_HAZE, _NOISE),
    ("blur", "noise"): (_DEFOCUS, _NOISE),
    ("low light", "noise"): (make.LowLight((5, 12)), make.CameraNoise((3, 6))),
    ("haze", "rain"): (_HAZE, make.Rain()),
    ("rain", "blur"): (make.Rain(), _DEFOCUS),
    ("rain", "low light"): (make.Rain(), _DARK),
    ("haze", "blur"): (_HAZE, _DEFOCUS),
    ("haze", "low light"): (_HAZE, _DARK),
    ("blur", "low light"): (_DEFOCUS, _DARK),
}
_KODAK = samples.make_unpaired_source("test/kodak24")
_SOTS = samples.make_paired_source("sots")
_EVERYDAY = samples.make_unpaired_source("test/voc")
_DARK_PHOTOS = samples.select_dark_photos(
    samples.take_every(2, samples.make_unpaired_source("test/exdark"))
)
_HAZY_PHOTOS = samples.select_unseen_hazy_photos(samples.make_unpaired_source("test/hazy-streets"))
_FEW_PHOTOS = samples.take_every(10, samples.make_unpaired_source("test/cbsd68"))

_REAL_PHOTOS = {
    "real-haze": TestSet(
        "Real hazy photos", ("haze",), _HAZY_PHOTOS, metrics.DEHAZING, extent="tone"
    ),
    "exdark": TestSet(
        "ExDark, the dark ones of every 2nd",
        ("low light",),
        _DARK_PHOTOS,
        metrics.BRIGHTENING,
        extent="tone",
    ),
    "voc": TestSet(
        "VOC, every 3rd everyday photo",
        (),
        samples.take_every(3, _EVERYDAY),
        metrics.TONE,
        extent="decisions",
    ),
    **{
        f"phone-{name}": TestSet(
            f"Phone photos, {name}",
            labels,
            samples.make_unpaired_source(f"test/phone-{name}"),
            metrics.TONE,
            extent="decisions",
        )
        for name, labels in (("shaken", ("blur",)), ("defocused", ("blur",)), ("sharp", ()))
    },
    "polyu": TestSet("PolyU, scenes held out", ("noise",), samples.make_paired_source("polyu")),
    "brackets": TestSet(
        "VOC, frames a third of a stop apart",
        None,
        samples.make_bracket_source(samples.take_every(60, _EVERYDAY)),
        metrics.REVERSAL,
        extent="tone",
        restores_reference=True,
    ),
    "resaved": TestSet(
        "Real hazy and dark photos, saved again at quality 95",
        None,
        samples.make_jpeg_source(
            samples.concatenate_sources(
                samples.take_every(3, _HAZY_PHOTOS), samples.take_every(5, _DARK_PHOTOS)
            ),
            95,
        ),
        metrics.SHIFT,
        extent="tone",
        restores_reference=True,
    ),
}
_BENCHMARKS = {
    "lol": TestSet("LOL", ("low light",), samples.make_paired_source("lol")),
    "sots-50": TestSet("SOTS outdoor, every 10th", ("haze",), samples.take_every(10, _SOTS)),
    "rain100l-50": TestSet("Rain100L, every 2nd", ("rain",), samples.take_every(2, _RAINY)),
    **{
        f"{name.lower()}-{sigma}": TestSet(
            f"{name} σ{sigma}",
            ("noise",),
            samples.make_synthetic_source(name.lower(), make.GaussianNoise((sigma, sigma))),
            is_default=(name, sigma) == ("CBSD68", 25),
        )
        for name in ("CBSD68", "Kodak24", "Urban100")
        for sigma in (15, 25, 50)
    },
    "jpeg-20": TestSet(
        "CBSD68, every 10th, JPEG of quality 20",
        ("noise",),
        samples.make_jpeg_source(_FEW_PHOTOS, 20),
    ),
    "impulse": TestSet(
        "CBSD68, every 10th, 2% impulse noise",
        ("noise",),
        samples.add_degradations(_FEW_PHOTOS, make.ImpulseNoise((0.02, 0.02))),
    ),
}
_CLEAN = {
    name: TestSet(title, (), photos, metrics.UNCHANGED)
    for name, title, photos in (
        ("clean", "CBSD68, clean", samples.make_synthetic_source("cbsd68")),
        (
            "clean-jpeg",
            "Kodak24, clean JPEG of quality 80",
            samples.use_input_as_reference(samples.make_jpeg_source(_KODAK, 80)),
        ),
        ("flat", "Flat colours", samples.generate_flat_samples),
        (
            "rendered",
            "Rendered pages, screenshots and textures",
            samples.make_unpaired_source("test/rendered"),
        ),
        ("scans", "scikit-image's scans and textures", samples.generate_scan_samples),
    )
}
_ON_REQUEST = {
    "rain100l": TestSet("Rain100L", ("rain",), _RAINY),
    "sots": TestSet("SOTS outdoor", ("haze",), _SOTS),
    "rain100l-noise": TestSet(
        "Rain100L and σ15", ("rain", "noise"), samples.add_degradations(_RAINY, _NOISE)
    ),
    "rain100l-x3": TestSet(
        "Rain100L, enlarged three times",
        ("rain",),
        samples.upsample_source(3, samples.take_every(4, _RAINY)),
    ),
    "i-haze": TestSet("I-HAZE", ("haze",), samples.make_paired_source("i-haze")),
    "levin": TestSet(
        "Kodak24, Levin's kernels", ("blur",), samples.generate_levin_samples, metrics.ALIGNED
    ),
    "levin-networks": TestSet(
        "The same, without the shake stage",
        ("blur",),
        samples.generate_levin_samples,
        metrics.ALIGNED,
        shake=False,
    ),
    "camera": TestSet(
        "Kodak24, camera noise and JPEG",
        ("noise",),
        samples.add_degradations(
            _KODAK, make.CameraNoise((10, 20), (0.5, 1)), make.JpegCompression((3, 6))
        ),
    ),
    **{
        "+".join(names).replace(" ", "-"): TestSet(
            f"Kodak24, {' and '.join(names)}",
            names,
            samples.take_every(2, samples.add_degradations(_KODAK, *degradations)),
        )
        for names, degradations in _MIXTURES.items()
    },
    "real-dark": TestSet(
        "DICM's dark photos, by a proxy",
        ("low light",),
        samples.generate_dark_samples,
        metrics.BRIGHTENING,
    ),
    "partly-blurred": TestSet(
        "OSIE, panned, with a moving subject or a soft background",
        None,
        samples.generate_partial_blur_samples,
        metrics.CHANGE,
    ),
    "everyday": TestSet(
        "OSIE, everyday photos", (), samples.make_unpaired_source("test/osie"), metrics.TONE
    ),
    **_STEERING,
}
TEST_SETS = {
    **_REAL_PHOTOS,
    **_BENCHMARKS,
    **_CLEAN,
    **{name: replace(test_set, is_default=False) for name, test_set in _ON_REQUEST.items()},
}


def select_test_sets(
    names: Sequence[str], directories: Sequence[Path] = (), training_checksums: Container[str] = ()
) -> dict[str, TestSet]:
    """Return the sets in `names` and one for each directory of pairs, or else the default sets.

    Pairs in `directories` whose targets are in `training_checksums` are excluded.
    """
    for name in names:
        if name not in TEST_SETS:
            raise TrainingError(f"Unknown test set {name!r}; choose from {', '.join(TEST_SETS)}.")
    selected = {name: TEST_SETS[name] for name in names}
    for directory in map(Path.resolve, directories):
        pairs = find_pairs(directory, "test")  # Eager, to report a bad directory before scoring.
        if not (unseen := filter_unseen_pairs(pairs, training_checksums)):
            raise TrainingError(
                f"A model was trained on every pair in {directory}; score it on others."
            )
        if len(unseen) < len(pairs):
            log_dataset("test", f"{len(unseen)} of them, since a model was trained on the rest.")
        name = f"{directory.name}/"
        while name in selected:
            name += "'"
        selected[name] = TestSet(name, None, samples.make_file_source(unseen))
    return selected or {name: entry for name, entry in TEST_SETS.items() if entry.is_default}
