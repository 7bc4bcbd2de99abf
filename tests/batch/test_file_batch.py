"""Batches from files to an output directory."""

import pytest
from PIL import Image

from restorelab import PhotoError
from restorelab.batch.file_batch import FileBatch
from restorelab.models.files import ModelPaths
from restorelab.photo import SaveOptions, read_photo, write_photo
from restorelab.settings import Settings
from tests.support import make_small_photo, save_image


def run_file_batch(inputs, output_directory, model="dasl", **options):
    batch = FileBatch(output_directory, ModelPaths(model), **options)
    fractions = list(batch.run(inputs))
    assert fractions == sorted(fractions)
    assert all(0 <= fraction <= 1 for fraction in fractions)
    return batch


def list_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return sorted(path.relative_to(directory).as_posix() for path in paths)


def assert_kept_until_overwrite(source, target, cause, **options):
    content = target.read_bytes()
    [outcome] = run_file_batch([source], target.parent, **options).outcomes
    assert outcome.status == "failed"
    assert outcome.message.startswith(f"{source.name}: {target} {cause}")
    assert "--overwrite" in outcome.message
    assert target.read_bytes() == content

    [outcome] = run_file_batch([source], target.parent, overwrite=True, **options).outcomes
    assert outcome.status == "restored"
    assert target.read_bytes() != content
    assert run_file_batch([source], target.parent, **options).count_outcomes("already done") == 1


@pytest.fixture
def source(tmp_path):
    return save_image(tmp_path / "a.png")


@pytest.fixture
def target(source, tmp_path):
    """The result of a finished batch over `source`."""
    return run_file_batch([source], tmp_path / "out").outcomes[0].item.target


def test_every_photo_in_a_directory_gets_its_own_result(tmp_path):
    names = ["a.jpg", "a.png", "A.TIF", "a-png.png", "sub/a.png", "é, 1.5.JPEG"]
    for index, name in enumerate([*names, ".hidden/b.png", "._a.jpg"]):
        save_image(tmp_path / name, make_small_photo(20 + index))
    (tmp_path / "notes.txt").write_text("not a photo")
    batch = run_file_batch([tmp_path, tmp_path / "a.jpg"], tmp_path / "out")
    assert batch.format_summary() == "6 restored, 0 failed, 1 skipped (no photo extension)."
    assert list_files(tmp_path / "out") == [
        "A.png",
        "a-jpg.png",
        "a-png-2.png",
        "a-png.png",
        "sub/a.png",
        "é, 1.5.png",
    ]
    for outcome in batch.outcomes:
        assert Image.open(outcome.item.source).size == Image.open(outcome.item.target).size
    summary = run_file_batch([tmp_path], tmp_path / "out").format_summary()
    assert summary == "0 restored, 6 already done, 0 failed, 1 skipped (no photo extension)."


def test_outcomes_are_in_the_order_of_the_inputs(tmp_path):
    inputs = [save_image(tmp_path / "b.png"), tmp_path / "c.png", save_image(tmp_path / "a.png")]
    outcomes = run_file_batch(inputs, tmp_path / "out").outcomes
    assert [outcome.status for outcome in outcomes] == ["restored", "failed", "restored"]
    assert [outcome.item.source for outcome in outcomes] == inputs


@pytest.mark.parametrize("file_format", ["png", "jpeg", "tiff"])
def test_an_interrupted_batch_resumes(tmp_path, file_format):
    inputs = [save_image(tmp_path / f"{index}.png") for index in range(3)]
    interrupted = FileBatch(tmp_path / "out", ModelPaths("dasl"), file_format=file_format)
    for fraction in interrupted.run(inputs):
        if fraction > 0.5:
            break
    assert len(list_files(tmp_path / "out")) == 1
    resumed = run_file_batch(inputs, tmp_path / "out", file_format=file_format)
    assert resumed.format_summary() == "2 restored, 1 already done, 0 failed."
    assert Image.open(resumed.outcomes[0].item.target).format == file_format.upper()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"settings": Settings(strength=0.5)}, "was made with other options"),
        ({"save_options": SaveOptions(keep_location=True)}, "was made with other options"),
        ({"model": "mtair"}, "was made with another model"),
    ],
)
def test_a_result_of_other_options_is_kept(source, target, options, cause):
    assert_kept_until_overwrite(source, target, cause, **options)


def test_a_result_of_another_photo_is_kept(source, target):
    save_image(source, make_small_photo(30))
    assert_kept_until_overwrite(source, target, "was made from another photo")
    assert Image.open(target).height == 30


def test_a_result_of_other_code_is_outdated(source, target, monkeypatch):
    monkeypatch.setattr("restorelab.batch.cache_key.compute_software_digest", lambda: "0" * 16)
    assert_kept_until_overwrite(source, target, "is outdated")


def test_a_result_of_release_0_8_is_outdated(source, target):
    options = SaveOptions(cache_key="Restoration Lab 0123456789abcdef0123")
    write_photo(read_photo(target), target, options)
    assert_kept_until_overwrite(source, target, "is outdated")


@pytest.mark.parametrize("create_file", [save_image, lambda path: path.write_text("notes")])
def test_an_unrelated_file_is_kept(source, target, create_file):
    create_file(target)
    assert_kept_until_overwrite(source, target, "exists and is not a result")


def test_an_input_is_never_replaced(tmp_path):
    source = save_image(tmp_path / "photos/a.png")
    content = source.read_bytes()
    (tmp_path / "link").symlink_to(source.parent)
    for inputs in ([source], [source.parent], [save_image(tmp_path / "a.jpg"), source]):
        batch = run_file_batch(inputs, tmp_path / "link", overwrite=True)
        assert batch.count_outcomes("failed") == 1
        assert source.read_bytes() == content


def test_an_empty_directory_and_too_many_files_are_rejected(tmp_path, monkeypatch):
    assert "no photos" in run_file_batch([tmp_path], tmp_path / "out").outcomes[0].message
    monkeypatch.setattr("restorelab.batch.file_batch.MAX_BATCH", 1)
    inputs = [save_image(tmp_path / "a.png"), save_image(tmp_path / "b.png")]
    with pytest.raises(PhotoError, match="over the limit"):
        run_file_batch(inputs, tmp_path / "out")
