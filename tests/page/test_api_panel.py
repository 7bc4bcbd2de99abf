"""The "Use via API" panel: its examples run as they are served."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import playwright
import pytest
from playwright.sync_api import expect

from tests.support import make_small_photo, save_image

NODE = Path(playwright.__file__).with_name("driver") / "node"  # Node.js need not be installed.
COMMANDS = {
    "python": [sys.executable, "-c"],
    "javascript": [NODE, "--input-type=module", "-e"],
    "bash": ["bash", "-ec"],
    "cli": ["bash", "-ec"],
}
EXPECTED_OUTPUTS = {"/restore": r"(?s)my photo-restored\.png.*Found", "/analyse": "clean_vectors"}


@pytest.fixture(scope="module")
def endpoints(server_url):
    return httpx.get(f"{server_url}/gradio_api/info", timeout=60).json()["named_endpoints"]


@pytest.mark.parametrize("api_name", EXPECTED_OUTPUTS)
@pytest.mark.parametrize("language", COMMANDS)
def test_a_served_example_works(endpoints, language, api_name, tmp_path):
    save_image(tmp_path / "my photo.jpg", make_small_photo() // 2)
    save_image(tmp_path / "clean.jpg")
    snippet = endpoints[api_name]["code_snippets"][language].replace("photo.jpg", "my photo.jpg")
    snippet = snippet.replace("{command}", str(Path(sys.executable).with_name("gradio")))
    output = subprocess.check_output(
        [*COMMANDS[language], snippet],
        cwd=tmp_path,
        env=os.environ | {"GRADIO_TEMP_DIR": str(tmp_path), "GRADIO_ANALYTICS_ENABLED": "False"},
        text=True,
    )
    assert re.search(EXPECTED_OUTPUTS[api_name], output)


def test_the_examples_use_the_defaults_and_no_url(endpoints):
    for snippet in endpoints["/restore"]["code_snippets"].values():
        assert re.search(r"keep_location\W+[fF]alse", snippet)
        assert not re.search(r"https://|\.pdf", snippet)


def test_the_panel_shows_the_examples_and_each_parameters_values(page, endpoints):
    page.get_by_role("button", name="Use via API").click()
    panel = page.locator(".api-docs")
    for values in ("mtair, dasl", "auto, on, off, or an amount from 0 to 2", "png, jpeg, tiff"):
        expect(panel).to_contain_text(values)
    expect(panel).to_contain_text(endpoints["/restore"]["code_snippets"]["bash"])
