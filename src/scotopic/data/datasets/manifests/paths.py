"""From a manifest's file names to files on this machine."""

import os
import re
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import unquote

from scotopic.data.datasets.manifests.table import Table
from scotopic.data.io.walk import files_under, is_image
from scotopic.data.names import tidy
from scotopic.errors import InputError

_SAMPLE = 50
# How Label Studio names a file: uploaded to it, on its machine, or on a server.
_ADDRESS = re.compile(
    r"(?:\w+://[^/]*)?/data/local-files/?\?d=([^&]+).*|(?:\w+://[^/]*|/data(?=/upload/))/([^?]+).*"
)
_UPLOAD = re.compile(r"^[0-9a-f]{8}(?:-|__)")  # What it puts before an uploaded file's name.


def is_address(name: str) -> bool:
    return bool(_ADDRESS.fullmatch(name))


class Finder:
    """Finds a name as written; or else as Windows or macOS would, or with its suffix left off.

    With `search`, Label Studio's names are looked for at any depth. Nothing is downloaded.
    """

    def __init__(self, root: Path, *, search: bool = False) -> None:
        self.root, self._search = root, search
        self._entries = cache(_entries)

    def __call__(self, name: str) -> str | None:
        plain = os.path.join(self.root, name)  # noqa: PTH118 (a Path costs more than the look-up)
        if os.path.isfile(plain):  # noqa: PTH113
            return os.path.normpath(plain) if ".." not in plain else plain
        try:
            return self._loosely(name) or (self._searched(name) if self._search else None)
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

    def _searched(self, name: str) -> str | None:
        """The only image whose path ends as `name` does."""
        address = _ADDRESS.fullmatch(name)
        wanted = Path((unquote(address[1] or address[2]) if address else name).replace("\\", "/"))
        uploaded = _UPLOAD.match(wanted.name) or (address and wanted.parts[0] == "upload")
        if not (address or uploaded):
            return None
        for key in (wanted.name, _UPLOAD.sub("", wanted.name)):
            found = self._images.get(_as_uploaded(key), [])
            if len(found) > 1 or not uploaded:  # An upload has lost its folders.
                found = [file for file in found if _same_end(file.relative_to(self.root), wanted)]
            if found:
                return str(found[0]) if len(found) == 1 else None
        return None

    @cached_property
    def _images(self) -> dict[str, list[Path]]:
        images: dict[str, list[Path]] = {}
        for file in map(Path, filter(is_image, files_under(self.root, lambda _: None))):
            images.setdefault(_as_uploaded(file.name), []).append(file)
        return images


def _as_uploaded(name: str) -> str:
    return re.sub(r"[^-\w.]", "", tidy(name).replace(" ", "_"))


def _same_end(first: Path, second: Path) -> bool:
    """Whether the folders of one are the last folders of the other."""
    ends = (reversed(path.parent.parts) for path in (first, second))
    return all(one == other for one, other in zip(*ends, strict=False))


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
    numbers: dict[str, list[str]] = {}  # A spreadsheet makes 7 of 007.
    for stem in filter(str.isdigit, stems):
        numbers.setdefault(stem.lstrip("0") or "0", []).extend(stems[stem])
    return numbers | stems | whole


def finder_for(table: Table, names: Sequence[str], image_root: str | None) -> Finder:
    """Paths start beside the manifest. If none is there, in a folder that people keep them in."""
    if image_root is not None:
        if not Path(image_root).expanduser().is_dir():
            raise InputError(f"--image-root {image_root} is not a folder. Check the path.")
        return Finder(Path(image_root).expanduser(), search=True)
    home = table.path.parent
    sample = names[:: max(1, len(names) // _SAMPLE)]
    usual = (home, home / table.path.name.partition(".")[0], home / "images", home / "..", Path())
    finders = [Finder(root, search=root == home) for root in table.roots or usual]
    return next((one for one in finders if any(map(one, sample))), finders[0])
