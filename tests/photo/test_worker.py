import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base

from restorelab import PhotoError, limits
from restorelab.batch.file_batch import FileBatch
from restorelab.models.files import ModelPaths
from restorelab.photo import open_file, read_photo, read_trusted_photo
from restorelab.photo.worker import POOL
from tests.crash_injection import CRASH_MESSAGE, write_crash_hook
from tests.support import ROOT, compute_psnr, make_small_photo, save_image

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")


@pytest.fixture
def empty_pool():
    POOL.stop()
    yield
    POOL.stop()


@pytest.fixture
def crash_hook(empty_pool, tmp_path_factory, monkeypatch):
    monkeypatch.syspath_prepend(write_crash_hook(tmp_path_factory.mktemp("hook")))


def evaluate_in_worker(expression):
    return POOL.run(eval, expression)


def run_script(directory, text):
    (directory / "script.py").write_text(text)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    process = subprocess.run(
        [sys.executable, "script.py"],
        cwd=directory,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def test_crash_raises_for_one_photo_only(crash_hook, tmp_path, capfd):
    valid = save_image(tmp_path / "a.png")
    fatal = save_image(tmp_path / "fatal.png")
    read_photo(valid)
    with pytest.raises(PhotoError, match=f"^fatal.png: {CRASH_MESSAGE}$"):
        read_photo(fatal)
    with pytest.raises(PhotoError, match=f"^fatal.png: {CRASH_MESSAGE}$"), open_file(fatal):
        pass
    assert compute_psnr(valid, make_small_photo()) == 100
    assert capfd.readouterr() == ("", "")


def test_batch_continues_after_a_crash(crash_hook, tmp_path):
    batch = FileBatch(tmp_path / "out", ModelPaths("dasl"))
    list(batch.run([save_image(tmp_path / name) for name in ("a.png", "fatal.png", "b.png")]))
    assert [outcome.status for outcome in batch.outcomes] == ["restored", "failed", "restored"]
    assert batch.outcomes[1].message == f"fatal.png: {CRASH_MESSAGE}"


def test_killed_idle_worker_is_replaced(empty_pool, tmp_path):
    os.kill(evaluate_in_worker("__import__('os').getpid()"), signal.SIGTERM)
    assert compute_psnr(save_image(tmp_path / "a.png"), make_small_photo()) == 100


def test_prestarted_worker_is_reused(empty_pool):
    POOL.start()
    POOL.start()
    (worker,) = POOL.idle_workers
    assert evaluate_in_worker("__import__('os').getpid()") == worker.process.pid


def test_worker_startup_failure_is_reported(empty_pool, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "wrong")
    with pytest.raises(PhotoError, match=r"^a.png: the decoder's process could not start\.$"):
        read_photo(save_image(tmp_path / "a.png"))


def test_worker_survives_an_invalid_file(empty_pool, tmp_path):
    worker_pid = evaluate_in_worker("__import__('os').getpid()")
    (tmp_path / "a.png").write_text("hello")
    with pytest.raises(PhotoError, match="not an image"):
        read_photo(tmp_path / "a.png")
    assert evaluate_in_worker("__import__('os').getpid()") == worker_pid != os.getpid()


def test_hanging_native_code_times_out(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_DECODE_SECONDS", 0.05)
        with pytest.raises(PhotoError, match=r"longer than the limit of 0\.05 s"):
            evaluate_in_worker("sum(__import__('itertools').repeat(0))")
    assert compute_psnr(save_image(tmp_path / "a.png"), make_small_photo()) == 100


@linux_only
def test_memory_is_bounded(empty_pool, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECODE_BYTES", 200_000_000)
    Image.new("1", (10000, 10000)).save(tmp_path / "large.png")
    with pytest.raises(PhotoError, match=r"^large.png: decoding it needs too much memory\.$"):
        read_photo(tmp_path / "large.png")
    assert compute_psnr(save_image(tmp_path / "a.png"), make_small_photo()) == 100


def test_worker_does_not_import_heavy_modules(empty_pool):
    read_photo(ROOT / "tests/files/deep.heic")
    assert not {"torch", "gradio", "rawpy"} & evaluate_in_worker("set(__import__('sys').modules)")


def test_concurrent_reads_return_their_own_photos(empty_pool, tmp_path):
    paths = [
        save_image(tmp_path / f"{height}.png", make_small_photo(height)) for height in range(1, 41)
    ]
    with ThreadPoolExecutor(8) as threads:
        assert [photo.size[0] for photo in threads.map(read_photo, paths)] == list(range(1, 41))
    assert len(POOL.idle_workers) <= limits.MAX_DECODERS


def test_relative_path_uses_the_callers_working_directory(tmp_path, monkeypatch):
    read_photo(save_image(tmp_path / "a.png"))
    monkeypatch.chdir(tmp_path)
    assert compute_psnr("a.png", make_small_photo()) == 100


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif"])
def test_open_file_yields_the_header(tmp_path, suffix):
    exif = Image.Exif()
    exif[Base.Artist] = "Someone"
    with open_file(save_image(tmp_path / f"a{suffix}", exif=exif)) as header:
        assert (header.format, header.size) == (Image.registered_extensions()[suffix], (56, 40))
        assert header.getexif()[Base.Artist] == "Someone"
        assert (header.mode, header.width, header.height) == ("RGB", 56, 40)


def test_a_script_needs_no_main_guard(tmp_path):
    save_image(tmp_path / "a.png")
    script = "import restorelab\nprint('once')\nrestorelab.restore('a.png', 'dasl').save('b.png')"
    assert run_script(tmp_path, script) == "once\n"
    assert read_photo(tmp_path / "b.png").size == (40, 56)


@linux_only
def test_forked_daemons_start_their_own_workers(tmp_path):
    for height in range(1, 10):
        save_image(tmp_path / f"{height}.png", make_small_photo(height))
    script = """
import multiprocessing
from restorelab.photo import read_photo

def read_height(number):
    return read_photo(f"{number}.png").size[0]

read_height(1)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map(read_height, range(1, 10)), read_height(2))
"""
    assert run_script(tmp_path, script) == "1 2 3 4 5 6 7 8 9 2\n"


def test_worker_exits_when_its_stdin_closes(empty_pool):
    evaluate_in_worker("0")
    (worker,) = POOL.idle_workers
    worker.requests.close()
    assert worker.process.wait() == 0


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_trusted_photos_need_neither_a_worker_nor_a_heif_decoder(tmp_path, monkeypatch, suffix):
    path = save_image(tmp_path / f"a{suffix}")
    expected = read_photo(path).pixels
    monkeypatch.setattr(POOL, "run", None)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    np.testing.assert_array_equal(read_trusted_photo(path).pixels, expected, strict=True)
    with pytest.raises(PhotoError, match=r"^deep.heic: its decoder is not installed"):
        read_trusted_photo(ROOT / "tests/files/deep.heic")
