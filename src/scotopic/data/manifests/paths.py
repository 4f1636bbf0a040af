"""From a manifest's file names to files on this machine."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from scotopic.data.names import tidy
from scotopic.data.walk import is_image
from scotopic.errors import InputError

_SAMPLE = 50


class Finder:
    """Finds a name as written; or else as Windows or macOS would, or with its suffix left off."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._entries = cache(_entries)

    def __call__(self, name: str) -> str | None:
        plain = os.path.join(self.root, name)  # noqa: PTH118 (a Path costs more than the look-up)
        if os.path.isfile(plain):  # noqa: PTH113
            return os.path.normpath(plain) if ".." not in plain else plain
        try:
            return self._loosely(name)
        except (OSError, ValueError):  # No file can have this name.
            return None

    def _loosely(self, name: str) -> str | None:
        name = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111
        found = self.root / Path(name).anchor
        for part in Path(name).parts[bool(Path(name).anchor) :]:
            matches = self._entries(found).get(tidy(part).casefold(), [])
            if part == ".." or part in matches:
                matches = [part]
            if len(matches) != 1:
                return None
            found /= matches[0]
        return str(found) if found.is_file() else None


def _entries(folder: Path) -> dict[str, list[str]]:
    """The names in `folder`, by how a manifest may spell them."""
    try:
        names = os.listdir(folder)  # noqa: PTH208
    except (OSError, ValueError):
        return {}
    stems: dict[str, list[str]] = {}
    whole: dict[str, list[str]] = {}
    for name in names:
        whole.setdefault(tidy(name).casefold(), []).append(name)
        if is_image(name):
            stems.setdefault(tidy(name).casefold().rpartition(".")[0], []).append(name)
    return stems | whole


def finder_for(manifest: Path, names: Sequence[str], image_root: str | None) -> Finder:
    """Paths start beside the manifest. If none is there, in a folder that people keep them in."""
    if image_root is not None:
        if not Path(image_root).expanduser().is_dir():
            raise InputError(f"--image-root {image_root} is not a folder. Check the path.")
        return Finder(Path(image_root).expanduser())
    home = manifest.parent
    sample = names[:: max(1, len(names) // _SAMPLE)]
    roots = (home, home / manifest.name.partition(".")[0], home / "images", home / "..", Path())
    finders = [Finder(root) for root in roots]
    return next((one for one in finders if any(map(one, sample))), finders[0])
