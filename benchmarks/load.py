"""Twenty concurrent clients, against a server that the benchmark starts on loopback."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gradio_client import Client, handle_file
from PIL import Image

from benchmarks.harness.photos import write_example
from benchmarks.harness.server import start_server
from benchmarks.harness.timing import read_peak_gigabytes

CLIENT_COUNT = 20


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, start_server() as (url, pid):
        source = Image.open(write_example(Path(directory), "2.4 MP")).copy()
        idle_gigabytes = read_peak_gigabytes(pid)

        def run_client(index: int) -> bool:
            """Return whether the client got its own result. Uploads differ only in width."""
            client_directory = Path(directory, str(index))
            client_directory.mkdir()
            path = client_directory / "photo.jpg"
            photo = source.crop((index, 0, *source.size))
            photo.save(path, quality=92)
            client = Client(url, verbose=False, download_files=client_directory)
            result_path, _ = client.predict(handle_file(path), api_name="/restore")
            return Image.open(result_path).size == photo.size

        start_time = time.perf_counter()
        with ThreadPoolExecutor(CLIENT_COUNT) as pool:
            correct_count = sum(pool.map(run_client, range(CLIENT_COUNT)))
        seconds = time.perf_counter() - start_time
        print(
            f"{correct_count} of {CLIENT_COUNT} got their own result in {seconds:.0f} s. "
            f"The server peaked at {read_peak_gigabytes(pid):.2f} GB ({idle_gigabytes:.2f} idle)."
        )
    if correct_count != CLIENT_COUNT:
        raise RuntimeError("A client received another client's result.")
