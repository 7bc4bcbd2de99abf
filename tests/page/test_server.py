import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
import zipfile
from contextlib import suppress
from http.client import IncompleteRead
from pathlib import Path

import httpx
import numpy as np
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from PIL import Image

import restorelab
from restorelab.photo import read_photo, write_photo
from restorelab.ui.server import get_bind_address
from tests.page.support import save_pausing_photo
from tests.support import (
    EXAMPLE,
    ROOT,
    compute_psnr,
    make_small_photo,
    run_server,
    save_image,
    write_png_with_size,
)


def get_status_code(url):
    try:
        with urllib.request.urlopen(url) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


def test_restore_returns_the_png_then_the_diagnosis(client):
    example = EXAMPLE["rain"]
    file, diagnosis = client.predict(handle_file(example.degraded), "dasl", api_name="/restore")
    assert Image.open(file).format == "PNG"
    assert compute_psnr(file, example.clean) > compute_psnr(example.degraded, example.clean) + 5
    assert diagnosis.startswith("Found rain")


def test_amounts_are_keywords_or_numbers_and_inputs_keep_their_positions(client, tmp_path):
    photo = save_image(tmp_path / "a.png", read_photo(EXAMPLE["noise"].degraded).colour[:96, :96])
    positional_inputs = "dasl", "off", 0.25, 1, "tiff", False
    file, diagnosis = client.predict(
        handle_file(photo), *positional_inputs, 0.5, blur="off", api_name="/restore"
    )
    expected = restorelab.restore(photo, "dasl", haze="off", low_light=0.25, noise=0.5, blur="off")
    assert (Image.open(file).format, diagnosis) == ("TIFF", expected.diagnosis)
    assert compute_psnr(file, expected.photo) > 50


@pytest.mark.parametrize("inputs", [["dasl"], ["dasl", "auto", "auto", 1, "png", False]])
def test_plain_http_may_omit_trailing_inputs(server_url, inputs, tmp_path):
    with httpx.Client(base_url=f"{server_url}/gradio_api", timeout=60) as connection:
        files = {"files": ("a.png", save_image(tmp_path / "a.png").read_bytes())}
        (path,) = connection.post("upload", files=files).json()
        data = [{"path": path, "meta": {"_type": "gradio.FileData"}}, *inputs]
        event = connection.post("call/restore", json={"data": data}).json()["event_id"]
        assert "a-restored.png" in connection.get(f"call/restore/{event}").text.split("complete")[1]


def test_sixteen_bits_and_options_pass_through(client, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 2**16, (9, 7, 4), np.uint16)
    write_photo(read_photo(pixels), tmp_path / "a.png")
    file, _ = client.predict(
        handle_file(tmp_path / "a.png"), strength=0, file_format="tiff", api_name="/restore"
    )
    np.testing.assert_array_equal(read_photo(file).pixels, pixels)


def test_the_documented_client_example_works(server_url, tmp_path):
    example = re.search(
        r"```python\n(.*?)```", (ROOT / "docs/web-api.md").read_text("utf-8"), re.S
    )[1]
    save_image(tmp_path / "photo.jpg")
    program = example.replace("http://127.0.0.1:7860", server_url)
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert "clean_vectors" in printed
    assert Image.open(tmp_path / "restored.png").size == (56, 40)


def test_the_documented_curl_example_works(server_url, tmp_path):
    example = re.search(r"```sh\n(.*?)```", (ROOT / "docs/web-api.md").read_text("utf-8"), re.S)[1]
    save_image(tmp_path / "photo.jpg")
    script = example.replace("http://127.0.0.1:7860", server_url)
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True)
    assert Image.open(tmp_path / "restored.png").size == (56, 40)


def test_only_the_named_endpoints_are_public(client):
    endpoints = client.view_api(return_format="dict")["named_endpoints"]
    assert list(endpoints) == ["/restore", "/analyse"]


@pytest.mark.parametrize(
    ("invalid_input", "message"),
    [
        ({"keep_location": "false"}, "keep_location must be true or false, not 'false'"),
        ({"keep_location": "no"}, "keep_location must be true or false"),
        ({"keep_location": 1}, "keep_location must be true or false"),
        ({"strength": "0.5"}, "strength must be a number, not '0.5'"),
        ({"strength": True}, "strength must be a number"),
        ({"strength": 2}, "strength must be between 0 and 1"),
        ({"file_format": "gif"}, "file_format must be one of png, jpeg, tiff"),
        ({"haze": False}, "haze must be text or a number"),
        ({"rain": 3}, "rain must be auto, on, off or an amount"),
        ({"model": ["dasl"]}, "model must be text"),
        ({"model": str(ROOT / "restorelab/weights/dasl")}, "Unknown model"),
        ({"image": "photo.jpg"}, "image must be an uploaded file"),
    ],
)
def test_an_invalid_input_is_rejected_with_its_cause(client, invalid_input, message, tmp_path):
    inputs = {"image": handle_file(save_image(tmp_path / "a.png"))} | invalid_input
    with pytest.raises(AppError, match=message):
        client.predict(**inputs, api_name="/restore")


def test_invalid_files_are_rejected_with_their_cause(client, tmp_path):
    oversized = handle_file(write_png_with_size(tmp_path / "a.png", 20000, 20000))
    with pytest.raises(AppError, match="105 megapixels"):
        client.predict(oversized, api_name="/restore")
    with pytest.raises(AppError, match="reference must be an uploaded file"):
        client.predict(oversized, "clean.png", api_name="/analyse")


def call_over_http(server_url, api_name, data):
    """Return the text of the call's event stream."""
    url = f"{server_url}/gradio_api/call/{api_name}"
    event_id = httpx.post(url, json={"data": data}, timeout=60).json()["event_id"]
    return httpx.get(f"{url}/{event_id}", timeout=60).text


@pytest.fixture
def loopback_url():
    """The URL of a socket that this test owns. A connection to it fails the test."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/photo.png"
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_url_is_rejected_and_never_fetched(client, server_url, loopback_url, tmp_path):
    remote = {"path": loopback_url, "meta": {"_type": "gradio.FileData"}}
    with pytest.raises(AppError, match="image must be an uploaded file, not a URL"):
        client.predict(remote, api_name="/restore")
    with pytest.raises(AppError, match="reference must be an uploaded file, not a URL"):
        client.predict(handle_file(save_image(tmp_path / "a.png")), remote, api_name="/analyse")
    # Gradio would also fetch a file object among the inputs of the page's own events.
    events = httpx.get(f"{server_url}/config", timeout=60).json()["dependencies"]
    event = next(event for event in events if event["backend_fn"] and event["inputs"])
    body = {"fn_index": event["id"], "data": [remote] * len(event["inputs"])}
    response = httpx.post(f"{server_url}/gradio_api/run/predict", json=body, timeout=60)
    assert "must be text, numbers or booleans" in response.text


def test_a_file_name_with_a_leading_dot_is_restored(client, tmp_path):
    upload = handle_file(save_image(tmp_path / ".hidden.png"))
    file, _ = client.predict(upload, "dasl", api_name="/restore")
    assert (Path(file).name, Image.open(file).size) == ("hidden-restored.png", (56, 40))
    assert "psnr" in client.predict(upload, upload, api_name="/analyse")


@pytest.mark.parametrize(
    ("route", "body", "status_code", "message"),
    [
        ("v2/restore", {"image": {}, "strenght": 1}, 422, "'strenght'; expected image, model"),
        ("v2/analyse", {"degraded": {}}, 422, "'reference' is missing"),
        ("v2/restore", [], 422, "must be a JSON object"),
        ("restore", {"date": []}, 422, "Unknown key 'date'; expected data"),
        ("restore", {"data": [], "strength": 1}, 422, "Unknown key 'strength'"),
        ("analyze", {"data": []}, 404, "Unknown endpoint 'analyze'; choose restore or analyse"),
        ("v2/analyze", {}, 404, "Unknown endpoint"),
    ],
)
def test_a_mistyped_key_or_endpoint_is_named(server_url, route, body, status_code, message):
    response = httpx.post(f"{server_url}/gradio_api/call/{route}", json=body, timeout=60)
    assert response.status_code == status_code
    assert message in response.json()["detail"]


@pytest.mark.parametrize(
    "image",
    [
        {"pth": "a.png", "meta": {"_type": "gradio.FileData"}},
        {"path": "a.png", "meta": "gradio.FileData"},
        {"path": "a.png", "meta": {"type": "gradio.FileData"}},
    ],
)
def test_a_malformed_file_object_is_rejected_with_its_cause(server_url, image):
    assert "the keys path and meta" in call_over_http(server_url, "restore", [image])


def test_inputs_can_be_passed_by_name_over_http(server_url, tmp_path):
    with httpx.Client(base_url=f"{server_url}/gradio_api", timeout=60) as connection:
        files = {"files": ("a.png", save_image(tmp_path / "a.png").read_bytes())}
        (path,) = connection.post("upload", files=files).json()
        body = {
            "image": {"path": path, "meta": {"_type": "gradio.FileData"}},
            "file_format": "tiff",
        }
        event_id = connection.post("call/v2/restore", json=body).json()["event_id"]
        assert "a-restored.tif" in connection.get(f"call/v2/restore/{event_id}").text


def test_other_files_on_the_server_are_inaccessible(server_url, tmp_path):
    private = save_image(tmp_path / "private.png")
    assert get_status_code(f"{server_url}/gradio_api/file={private}") == 403
    assert get_status_code(f"{server_url}/gradio_api/file={ROOT / 'app.py'}") == 403
    data = [{"path": str(private), "meta": {"_type": "gradio.FileData"}}]
    assert "private.png is not an upload" in call_over_http(server_url, "restore", data)


def test_twenty_clients_each_get_their_own_result(client, tmp_path):
    photos = [
        save_image(tmp_path / str(i) / "photo.png", make_small_photo(20 + i)) for i in range(20)
    ]
    jobs = [client.submit(handle_file(photo), "dasl", api_name="/restore") for photo in photos]
    assert [Image.open(job.result()[0]).height for job in jobs] == list(range(20, 40))


def test_a_cancelled_call_stops_and_frees_the_queue(client, resume_server, tmp_path):
    job = client.submit(handle_file(save_pausing_photo(tmp_path / "long.png")), api_name="/restore")
    assert (None, "Restoring: 50%") in iter(job)
    job.cancel()
    assert Image.open(
        client.predict(handle_file(save_image(tmp_path / "a.png")), api_name="/restore")[0]
    )
    assert all(file is None for file, _ in job.outputs())


def test_threads_follow_the_containers_quota():
    program = "from restorelab.process import tune_process; tune_process(); "
    program += "import torch; print(torch.get_num_threads())"
    # loky takes the least of this variable, the cgroup's quota and the affinity mask.
    environment = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"}
    environment["LOKY_MAX_CPU_COUNT"] = "1"
    assert int(subprocess.check_output([sys.executable, "-c", program], env=environment)) == 1


def test_analytics_are_off(server_url):
    with urllib.request.urlopen(f"{server_url}/config") as response:
        assert json.load(response)["analytics_enabled"] is False


def test_it_binds_to_loopback_unless_configured_or_on_a_space(monkeypatch):
    for name in ("SPACE_ID", "GRADIO_SERVER_NAME"):
        monkeypatch.delenv(name, raising=False)
    assert get_bind_address(None) == "127.0.0.1"
    monkeypatch.setenv("SPACE_ID", "owner/name")
    assert get_bind_address(None) == "0.0.0.0"
    monkeypatch.setenv("GRADIO_SERVER_NAME", "127.0.0.2")
    assert (get_bind_address(None), get_bind_address("::1")) == ("127.0.0.2", "::1")


def test_the_wheel_serves_by_itself_and_its_files_expire(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    installed = tmp_path / "installed"
    temp_directory = tmp_path / "temp"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(installed)
    temp_directory.mkdir()
    command = [
        sys.executable,
        "-m",
        "restorelab",
        "app",
        "--model",
        installed / "restorelab/weights/dasl",
    ]
    environment = {
        "PYTHONPATH": str(installed),
        "TMPDIR": str(temp_directory),
        "RESTORELAB_KEEP_SECONDS": "5",
    }
    locate_weights = [
        sys.executable,
        "-c",
        "from restorelab.models.files import BUNDLED_DIRECTORY as f; print(f)",
    ]
    assert Path(
        subprocess.check_output(locate_weights, cwd=installed, text=True).strip()
    ).is_relative_to(installed)

    with run_server(command, tmp_path / "log", cwd=tmp_path, **environment) as server_url:
        client = Client(server_url, verbose=False, download_files=False)
        result, _ = client.predict(
            handle_file(save_image(tmp_path / "mine.png")), "dasl-own", api_name="/restore"
        )
        assert get_status_code(result["url"]) == 200
        assert len(list(temp_directory.rglob("mine*"))) == 2
        for _ in range(120):
            if not list(temp_directory.rglob("mine*")):
                break
            time.sleep(0.5)
        assert list(temp_directory.rglob("mine*")) == []
        assert get_status_code(f"{server_url}/gradio_api/lab/openseadragon.min.js") == 200
        # Gradio rejects a dotfile if, as here, the uploads are inside the working directory.
        dotfile = handle_file(save_image(tmp_path / ".hidden.png"))
        result, _ = client.predict(dotfile, "dasl", api_name="/restore")
        assert get_status_code(result["url"]) == 200
    assert list(installed.rglob("openseadragon/LICENSE.md"))
    assert list(temp_directory.glob("restorelab-*")) == []


def test_the_stream_of_a_lost_session_ends_with_a_reason_and_no_traceback(server_url, server_log):
    log_offset = len(server_log.read_text())
    with urllib.request.urlopen(f"{server_url}/gradio_api/queue/data?session_hash=lost") as stream:
        assert b'"session_not_found":true' in stream.readline()
        with suppress(IncompleteRead):
            stream.read()
    assert "Traceback" not in server_log.read_text()[log_offset:]
