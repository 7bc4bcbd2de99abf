"""A batch of uploads: its stored results, and the zip file and the review that show them."""

import hashlib
import re
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from starlette.exceptions import HTTPException
from starlette.responses import Response, StreamingResponse

from restorelab.batch.naming import make_unique_names
from restorelab.batch.review.comparison import compare_photos
from restorelab.batch.review.markup import ReviewEntry, render_review
from restorelab.photo import Photo, write_photo
from restorelab.result import Result
from restorelab.settings import SUFFIXES
from restorelab.ui.resources import Resource, TempDirectory
from restorelab.ui.restoration import RestoreRequest


class UploadItem(NamedTuple):
    """Everything that determines one photo's result."""

    upload: str
    request: RestoreRequest
    series_sample: tuple[str, ...] = ()  # The uploads that determine its series' tone correction.

    @property
    def name(self) -> str:
        return Path(self.upload).name


class StoredResult(Resource):
    """A photo's result and its original as files, and a server of their review images."""

    def __init__(self, item: UploadItem, photo: Photo, result: Result) -> None:
        super().__init__()
        self.diagnosis = result.diagnosis
        self._directory = TempDirectory()
        suffix = SUFFIXES[item.request.file_format]
        self.result_path = self._directory.path / f"result{suffix}"
        self.original_path = self._directory.path / f"original{suffix}"
        write_photo(result.photo, self.result_path, item.request.save_options)
        # Encoded like a result, because the upload itself may hold a position or serial numbers.
        write_photo(photo, self.original_path, item.request.save_options)
        self.comparison = compare_photos(photo, result.photo)
        self._images = {
            f"{hashlib.sha256(content).hexdigest()[:16]}.jpg": content
            for pair in self.comparison.image_pairs
            for content in (pair.before, pair.after)
        }
        self.image_urls = {content: f"{self.url}/{name}" for name, content in self._images.items()}

    def get_response(self, name: str) -> Response:
        if name not in self._images:
            raise HTTPException(404, "The result has no such image.")
        headers = {"Cache-Control": "private, max-age=600"}
        return Response(self._images[name], headers=headers, media_type="image/jpeg")


ResultStore = dict[UploadItem, StoredResult | str]  # A string is an error message.


class UploadBatch(Resource):
    """The selected `items` and their results in the session's `store`, served as a zip file."""

    def __init__(self, store: ResultStore, items: list[UploadItem], suffix: str) -> None:
        super().__init__()
        self.items = items
        self._store = store
        self._targets = make_unique_names([Path(item.name) for item in items], suffix)

    @property
    def remaining(self) -> list[UploadItem]:
        return [item for item in self.items if item not in self._store]

    @property
    def has_outdated_results(self) -> bool:
        """Whether the store has a result of a remaining upload, made with other options."""
        uploads = {item.upload for item in self.remaining}
        return any(item.upload in uploads for item in list(self._store))

    def prune_store(self) -> None:
        """Delete the results of other uploads or options, and failures, which are retried."""
        for item, result in list(self._store.items()):
            if item not in self.items or isinstance(result, str):
                del self._store[item]

    def store_result(self, item: UploadItem, output: tuple[Photo, Result]) -> None:
        self._store[item] = StoredResult(item, *output)

    def store_failure(self, item: UploadItem, message: str) -> None:
        self._store[item] = message.removeprefix(f"{item.name}: ")

    def get_results(self) -> dict[int, StoredResult]:
        """Return the finished results, by index in `items`."""
        results = enumerate(map(self._store.get, self.items))
        return {index: result for index, result in results if isinstance(result, StoredResult)}

    def format_summary(self) -> str:
        """Return the counts, then a line for each failure."""
        results = [self._store.get(item) for item in self.items]
        failures = [
            f"{item.name} → failed: {result}"
            for item, result in zip(self.items, results, strict=True)
            if isinstance(result, str)
        ]
        remaining_count = results.count(None)
        restored_count = len(results) - len(failures) - remaining_count
        remaining = f", {remaining_count} to do" if remaining_count else ""
        counts = f"{restored_count} restored, {len(failures)} failed{remaining}."
        return "\n".join([counts, *failures])

    def render_results(self, results: dict[int, StoredResult]) -> str:
        """Return the review of `results`. Each article's key is its index."""
        urls: dict[bytes, str] = {}
        entries = []
        for index, result in results.items():
            urls |= result.image_urls
            names = self.items[index].name, self._targets[index].name
            entries.append(ReviewEntry(*names, result.diagnosis, result.comparison, str(index)))
        return render_review(entries, urls.__getitem__)

    def get_response(self, name: str) -> Response:
        """Serve the zip file. `name` lists the indices whose originals replace their results.

        The choices are in the URL, so the zip file cannot lag behind them.
        """
        original_indices = set(re.findall(r"\d+", name))
        file = tempfile.TemporaryFile()  # noqa: SIM115
        with zipfile.ZipFile(file, "w") as archive:
            results = self.get_results()
            for index in sorted(results, key=lambda index: self._targets[index].name):
                result = results[index]
                is_original = str(index) in original_indices
                path = result.original_path if is_original else result.result_path
                archive.write(path, self._targets[index].name)
        headers = {"Content-Length": str(file.tell())}
        return StreamingResponse(_read_chunks(file), headers=headers, media_type="application/zip")


def _read_chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(1 << 20):
            yield chunk
