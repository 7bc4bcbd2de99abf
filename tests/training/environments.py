"""A virtual environment with only some of this one's packages, made without the network."""

import sysconfig
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement


def create_environment(requirements, directory):
    """Install `requirements` and their dependencies as symlinks, and return the interpreter."""
    venv.create(directory, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": directory}))
    pending = [Requirement(line) for line in requirements if not line.startswith("-")]
    seen = set()
    while pending:
        requirement = pending.pop()
        if (key := (requirement.name, *sorted(requirement.extras))) in seen:
            continue
        seen.add(key)
        package = metadata.distribution(requirement.name)
        for entry in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (packages / entry).exists():
                (packages / entry).symlink_to(package.locate_file(entry))
        for other in map(Requirement, package.requires or ()):
            extras = ({"extra": extra} for extra in ("", *requirement.extras))
            if not other.marker or any(map(other.marker.evaluate, extras)):
                pending.append(other)
    return directory / "bin/python"
