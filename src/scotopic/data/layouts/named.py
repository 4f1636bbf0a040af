"""Well-known sets, downloaded once into the user's cache."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from filelock import FileLock

from scotopic.data import cache
from scotopic.data.reading import Reading
from scotopic.errors import InputError

log = logging.getLogger(__name__)

_PATIENCE = 20  # Seconds of silence from a server.
_LARGEST = 10**9  # Far above any of these files.


@dataclass(frozen=True)
class NamedSet:
    sites: Sequence[str]  # The publisher's first.
    files: Mapping[str, str]  # Each name's MD5, which is the checksum that the publishers give.


def _idx(*checksums: str) -> dict[str, str]:
    kinds = ("images-idx3", "labels-idx1")
    names = [f"{split}-{kind}-ubyte.gz" for split in ("train", "t10k") for kind in kinds]
    return dict(zip(names, checksums, strict=True))


_TORONTO = ["https://www.cs.toronto.edu/~kriz/"]

SETS = {
    "cifar10": NamedSet(_TORONTO, {"cifar-10-python.tar.gz": "c58f30108f718f92721af3b95e74349a"}),
    "cifar100": NamedSet(_TORONTO, {"cifar-100-python.tar.gz": "eb9058c3a382ffc7106e4002c42a8d85"}),
    "mnist": NamedSet(
        # The second is the mirror that PyTorch keeps.
        ["http://yann.lecun.com/exdb/mnist/", "https://ossci-datasets.s3.amazonaws.com/mnist/"],
        _idx(
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": NamedSet(
        ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"],
        _idx(
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
}


def downloaded(name: str, reading: Reading) -> Path:
    """One of the set's files, all of which are then in place and match their checksums."""
    named, folder = SETS[name], cache.root() / "datasets" / name
    missing = [file for file, md5 in named.files.items() if not _matches(folder / file, md5)]
    if missing:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".lock"):
                for file in missing:
                    _fetch(named, folder / file, reading)
        except OSError as error:
            raise InputError(
                f"Cannot download {name}: {error.strerror or error}. Without a connection, get "
                f"{', '.join(missing)} from {named.sites[-1]} elsewhere, and put "
                f"{'them' if len(missing) > 1 else 'it'} in {folder}."
            ) from None
    return folder / next(iter(named.files))


def _matches(path: Path, md5: str) -> bool:
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
    except OSError:
        return False
    return digest.hexdigest() == md5


def _fetch(named: NamedSet, path: Path, reading: Reading) -> None:
    if _matches(path, named.files[path.name]):  # Another process has just fetched it.
        return
    partial = path.with_name(f".{path.name}.partial")
    reasons = [f"{path} does not match its checksum"] * path.exists()
    for url in (site + path.name for site in named.sites):
        log.warning("Downloading %s to %s.", url, path.parent)
        try:
            _download(url, partial, reading)
            if _matches(partial, named.files[path.name]):
                partial.replace(path)
                return
            reasons.append(f"what {url} sent does not match its checksum")
        except (OSError, HTTPException) as error:
            reasons.append(f"{url} failed ({getattr(error, 'reason', error)})")
            getattr(error, "close", lambda: None)()  # An HTTPError holds its response open.
        finally:
            partial.unlink(missing_ok=True)
    raise OSError("; ".join(reasons))


def _download(url: str, path: Path, reading: Reading) -> None:
    with urlopen(url, timeout=_PATIENCE) as response, path.open("wb") as file, reading.bar() as bar:
        task = bar.add_task("downloading", total=response.length)
        while file.tell() < _LARGEST and (piece := response.read(2**18)):
            bar.advance(task, file.write(piece))
