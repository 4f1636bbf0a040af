"""Resolve the file names in a manifest to files on the local disk."""

import os
import re
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import unquote

from scotopic.data.datasets.manifests.table import Table
from scotopic.data.io.walk import files_under, is_image
from scotopic.data.names import normalize_unicode
from scotopic.errors import InputError

_SAMPLE = 50  # About this many names are tried, to choose the folder where paths start.
# Matches Label Studio's addresses for uploaded files, local files and files on a server.
_ADDRESS = re.compile(
    r"(?:\w+://[^/]*)?/data/local-files/?\?d=([^&]+).*|(?:\w+://[^/]*|/data(?=/upload/))/([^?]+).*"
)
# The prefix that Label Studio adds to the name of an uploaded file.
_UPLOAD = re.compile(r"^[0-9a-f]{8}(?:-|__)")


def is_address(name: str) -> bool:
    """Return whether `name` is a URL or one of Label Studio's `/data/...` file addresses."""
    return bool(_ADDRESS.fullmatch(name))


class Finder:
    """A callable that resolves a file name from a manifest to an existing file under `root`.

    It tries the name as written. It then ignores case, Unicode normalisation and the direction of
    slashes, as Windows or macOS would, and allows a missing suffix. With `search`, it also looks
    for Label Studio's names at any depth. Nothing is downloaded.
    """

    def __init__(self, root: Path, *, search: bool = False) -> None:
        self.root, self._search = root, search
        self._entries = cache(_entries)

    def __call__(self, name: str) -> str | None:
        """Return the path of the file that `name` refers to, or None if there is no unique one."""
        plain = os.path.join(self.root, name)  # noqa: PTH118 (a Path costs more than the look-up)
        if os.path.isfile(plain):  # noqa: PTH113
            return os.path.normpath(plain) if ".." not in plain else plain
        try:
            return self._match_loosely(name) or (
                self._search_all_folders(name) if self._search else None
            )
        except (OSError, ValueError):  # No file can have this name.
            return None

    def _match_loosely(self, name: str) -> str | None:
        """Resolve `name` one folder at a time, allowing the spellings that `_entries` lists."""
        name = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111
        path = self.root / Path(name).anchor
        for part in Path(name).parts[bool(Path(name).anchor) :]:
            matches = self._entries(path).get(normalize_unicode(part).casefold(), [])
            if part == ".." or part in matches:
                matches = [part]
            if len(matches) != 1:
                return None
            path /= matches[0]
        return str(path) if path.is_file() else None

    def _search_all_folders(self, name: str) -> str | None:
        """Return the only image under the root that matches a Label Studio name, or None."""
        address = _ADDRESS.fullmatch(name)
        wanted = Path((unquote(address[1] or address[2]) if address else name).replace("\\", "/"))
        uploaded = _UPLOAD.match(wanted.name) or (address and wanted.parts[0] == "upload")
        if not (address or uploaded):
            return None
        for key in (wanted.name, _UPLOAD.sub("", wanted.name)):
            candidates = self._images.get(_as_uploaded(key), [])
            if len(candidates) > 1 or not uploaded:  # Uploading a file discards its folders.
                candidates = [
                    file for file in candidates if _same_end(file.relative_to(self.root), wanted)
                ]
            if candidates:
                return str(candidates[0]) if len(candidates) == 1 else None
        return None

    @cached_property
    def _images(self) -> dict[str, list[Path]]:
        """Return all images under the root, by the name that each would have once uploaded."""
        images: dict[str, list[Path]] = {}
        for file in map(Path, filter(is_image, files_under(self.root, lambda _: None))):
            images.setdefault(_as_uploaded(file.name), []).append(file)
        return images


def _as_uploaded(name: str) -> str:
    """Normalise a file name as Label Studio does on upload, without spaces or punctuation."""
    return re.sub(r"[^-\w.]", "", normalize_unicode(name).replace(" ", "_"))


def _same_end(first: Path, second: Path) -> bool:
    """Return whether two paths lie in folders of the same names, as far up as the shorter goes.

    For example, `data/site1/cats/a.jpg` matches `cats/b.jpg`.
    """
    ends = (reversed(path.parent.parts) for path in (first, second))
    return all(part == other_part for part, other_part in zip(*ends, strict=False))


def _entries(folder: Path) -> dict[str, list[str]]:
    """Map each way in which a manifest may spell a name in `folder` to the matching names.

    Keys are case-folded. An image is also listed without its suffix, and without leading zeros.
    """
    try:
        names = os.listdir(folder)  # noqa: PTH208
    except (OSError, ValueError):
        return {}
    stems: dict[str, list[str]] = {}
    whole: dict[str, list[str]] = {}
    for name in names:
        whole.setdefault(normalize_unicode(name).casefold(), []).append(name)
        if is_image(name):
            stems.setdefault(normalize_unicode(name).casefold().rpartition(".")[0], []).append(name)
    numbers: dict[str, list[str]] = {}  # A spreadsheet turns 007 into 7.
    for stem in filter(str.isdigit, stems):
        numbers.setdefault(stem.lstrip("0") or "0", []).extend(stems[stem])
    return numbers | stems | whole


def finder_for(table: Table, names: Sequence[str], image_root: str | None) -> Finder:
    """Choose the folder that the paths `names` are relative to, and return a `Finder` for it.

    This is `image_root` if given. Otherwise it is the first likely folder that contains any of a
    sample of the files: the export format's own folders, or else the manifest's folder, common
    folders near it, and the working directory.
    """
    if image_root is not None:
        if not Path(image_root).expanduser().is_dir():
            raise InputError(f"--image-root {image_root} is not a folder. Check the path.")
        return Finder(Path(image_root).expanduser(), search=True)
    table_folder = table.path.parent
    sample = names[:: max(1, len(names) // _SAMPLE)]
    usual = (
        table_folder,
        table_folder / table.path.name.partition(".")[0],
        table_folder / "images",
        table_folder / "..",
        Path(),
    )
    finders = [Finder(root, search=root == table_folder) for root in table.roots or usual]
    return next((finder for finder in finders if any(map(finder, sample))), finders[0])
