"""Reads another method's results from files."""

from collections.abc import Collection, Sequence
from pathlib import Path

from restorelab.photo import Photo
from restorelab.photo.listing import list_photos
from train.errors import TrainingError
from train.evaluation.samples import Sample, get_sample_name, read_cropped


class ExternalResults:
    """Files named like the inputs, in a subdirectory for each test set if there are several."""

    def __init__(self, directory: Path, set_names: Collection[str]) -> None:
        found = {name: directory / name for name in set_names if (directory / name).is_dir()}
        if not found and len(set_names) > 1:
            raise TrainingError(
                f"{directory} has no subdirectory for any test set, such as {min(set_names)}."
            )
        self.directories = found or dict.fromkeys(set_names, directory)
        self._paths = {
            name: {get_sample_name(path, root): path for path in list_photos(root)}
            for name, root in self.directories.items()
        }

    def read_result(self, set_name: str, sample: Sample) -> Photo:
        if (path := self._paths[set_name].get(sample.name)) is None:
            raise TrainingError(f"{self.directories[set_name]} has no result named {sample.name}.")
        if (photo := read_cropped(path)).size != sample.clean.size:
            raise TrainingError(f"{path} differs in size from its input.")
        return photo


def find_external_results(
    directories: Sequence[Path], set_names: Collection[str], reserved_names: Collection[str]
) -> dict[str, ExternalResults]:
    """Return each method's results, keyed by the name of its directory."""
    methods: dict[str, ExternalResults] = {}
    for directory in directories:
        if (name := directory.resolve().name) in {*methods, *reserved_names}:
            raise TrainingError(f"Two columns would be named {name}; rename {directory}.")
        methods[name] = ExternalResults(directory, set_names)
    return methods
