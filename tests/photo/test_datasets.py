import pytest

from restorelab import PhotoError
from restorelab.datasets import discover_sets, find_sets
from train.data.layouts import find_pairs


def create_files(directory, names):
    """Pairing uses only the names, so the files are empty."""
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    return directory


def find_relative_pairs(directory, split):
    pairs = (pair for paired_set in find_sets(directory, split) for pair in paired_set.pairs)
    return [tuple(path.relative_to(directory).as_posix() for path in pair) for pair in pairs]


def make_pair(directory, inputs="input/1", targets="target/1"):
    return f"{directory}/{inputs}.png", f"{directory}/{targets}.png"


@pytest.mark.parametrize(
    "pair",
    [
        ("input/0001_0.8_0.2.jpg", "target/0001.png"),
        ("input/rain-001.png", "target/norain-001.png"),
        ("rainy/rain-1.png", "gt/norain-1.png"),
        ("rainy/rain-001.png", "norain-001.png"),
        ("wet/rain-001.png", "dry/norain-001.png"),
        ("rain/norain-1.png", "norain/norain-1.png"),
        ("low/2.png", "gt/2.png"),
        ("synthetic/part1/0025_0.8_0.1.jpg", "original/0025.png"),
        ("haze/0025_1_0.2.jpg", "clear/clear_images/0025.jpg"),
        ("hazy/1_1_0.90179.png", "clear/1.png"),
        ("hazy/01_indoor_hazy.jpg", "GT/01_indoor_GT.jpg"),
        ("blur/GOPR0372_07_00_000047.png", "sharp/GOPR0372_07_00_000047.png"),
        ("input_crops/a-1.png", "target_crops/a-1.png"),
        ("inputC/a.png", "target/a.png"),
        ("Low/low00690.png", "Normal/normal00690.png"),
        ("archive/LOL/low/1.png", "archive/LOL/high/1.png"),
    ],
)
def test_published_naming_conventions_are_paired(tmp_path, pair):
    macos_copies = [f"__MACOSX/{name}" for name in pair]
    create_files(tmp_path, [*pair, *macos_copies, "Thumbs.db"])
    assert find_relative_pairs(tmp_path, "train") == find_relative_pairs(tmp_path, "test") == [pair]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        (
            make_pair("Rain100L/rain_data_train_Light", "rain/norain-1x2", "norain/norain-1"),
            make_pair("Rain100L/rain_data_test_Light", "rain/X2/norain-1x2", "norain/norain-1"),
        ),
        (
            make_pair("RainTrainL", "rain-1", "norain-1"),
            make_pair("Rain100L", "rain-001", "norain-001"),
        ),
        (
            make_pair("RainTrainL", "rain-1", "norain-1"),
            make_pair("Rain100L", "rainy/rain-1", "norain-1"),
        ),
        (make_pair("train"), make_pair("val")),
        (make_pair("train/Rain100L"), make_pair("test/Rain100L")),
        (
            make_pair("LOLdataset/our485", "low/2", "high/2"),
            make_pair("LOLdataset/eval15", "low/1", "high/1"),
        ),
        (
            make_pair("OTS", "haze/1_1_1", "clear/1"),
            make_pair("SOTS/outdoor", "hazy/1_1_1", "gt/1"),
        ),
        (
            make_pair("x", "input/train/1", "target/train/1"),
            make_pair("x", "input/test/1", "target/test/1"),
        ),
    ],
)
def test_train_and_test_splits_are_disjoint(tmp_path, train, test):
    create_files(tmp_path, [*train, *test])
    assert find_relative_pairs(tmp_path, "train") == [train]
    assert (
        find_relative_pairs(tmp_path, "test")
        == find_relative_pairs(tmp_path, "validation")
        == [test]
    )


def test_validation_and_test_splits_are_distinct_if_both_exist(tmp_path):
    create_files(tmp_path, [*make_pair("train"), *make_pair("val"), *make_pair("test")])
    assert find_relative_pairs(tmp_path, "validation") == [make_pair("val")]
    assert find_relative_pairs(tmp_path, "test") == [make_pair("test")]


@pytest.mark.parametrize(("name", "split"), [("eval15", "train"), ("our485", "test")])
def test_other_split_requires_its_own_directory(tmp_path, name, split):
    create_files(tmp_path, make_pair(name))
    with pytest.raises(PhotoError, match=rf"has no {split} split. Name .*{name}\.$"):
        discover_sets(tmp_path, split)
    assert find_relative_pairs(tmp_path / name, split) == [("input/1.png", "target/1.png")]


@pytest.mark.parametrize(
    "sets",
    [
        ("SOTS/indoor", "SOTS/outdoor"),
        ("Real_captured/Test", "Synthetic/Test"),
        ("test/Rain100H", "test/Rain100L"),
    ],
)
def test_multiple_test_sets_are_rejected(tmp_path, sets):
    create_files(tmp_path, [name for directory in sets for name in make_pair(directory)])
    with pytest.raises(PhotoError, match="several sets") as error:
        find_sets(tmp_path, "test")
    assert str(error.value).endswith(f"{tmp_path / sets[0]}, {tmp_path / sets[1]}.")
    assert all(len(find_relative_pairs(tmp_path / directory, "test")) == 1 for directory in sets)


@pytest.mark.parametrize(
    ("split", "pairs"),
    [
        ("test", [make_pair(f"test/GOPR{n}", "blur/1", "sharp/1") for n in (1, 2)]),
        ("train", [make_pair(f"{n}/Train", "Low/1", "Normal/1") for n in ("Real", "Synthetic")]),
    ],
)
def test_gopro_videos_and_training_sets_are_concatenated(tmp_path, split, pairs):
    assert (
        find_relative_pairs(
            create_files(tmp_path, [name for pair in pairs for name in pair]), split
        )
        == pairs
    )


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["input/1.png", "target/1.png", "target/2.png"], "2.png has no partner"),
        (["input/a/1.png", "input/b/1.png", "target/b/1.png"], "a.1.png has no partner"),
        (["input/1_2.png", "target/1_gt.png", "target/1_clean.png"], "matches both"),
        (["input/1.png", "input/1.jpg", "target/1.png"], "share a name"),
        (["rain/1.png", "haze/1.png", "gt/1.png"], "could be haze/ or rain/"),
        (["train/input/1.png"], "needs both input/ and target/"),
    ],
)
def test_ambiguous_layouts_are_rejected(tmp_path, names, message):
    with pytest.raises(PhotoError, match=message):
        find_sets(create_files(tmp_path, names), "train")


def test_unpaired_photos_give_no_sets(tmp_path):
    create_files(tmp_path, ["rain/1.png", "test/2.png", "work/input/3.png"])
    assert discover_sets(tmp_path, "train") == []


def test_set_description_has_pair_count_and_directories(tmp_path):
    create_files(tmp_path, [*make_pair("test"), *make_pair("test", "input/2", "target/2")])
    (paired_set,) = find_sets(tmp_path, "test")
    assert str(paired_set) == f"2 pairs: {tmp_path / 'test/input'} with {tmp_path / 'test/target'}"


def test_find_pairs_prints_each_set_once(tmp_path, capsys):
    create_files(
        tmp_path,
        [*make_pair("test"), *make_pair("test", "input/2", "target/2"), *make_pair("train")],
    )
    assert find_pairs(tmp_path, "test") == find_pairs(tmp_path, "test")
    directories = f"{tmp_path / 'test/input'} with {tmp_path / 'test/target'}"
    assert capsys.readouterr().err == f"Scoring on 2 pairs: {directories}\n"
