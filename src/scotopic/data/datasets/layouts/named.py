"""Download well-known datasets, such as CIFAR-10 and MNIST, once into the user's cache."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.io import cache
from scotopic.errors import InputError

_TIMEOUT = 20  # Seconds to wait for a server that sends nothing.


@dataclass(frozen=True)
class NamedSet:
    """The download sites and the files of a well-known dataset."""

    sites: Sequence[str]  # Base URLs to try in order, starting with the publisher's.
    files: Mapping[str, str]  # Each file name's MD5, which is the checksum that publishers give.


def _idx_checksums(*checksums: str) -> dict[str, str]:
    """Pair the four file names of an MNIST-style dataset with their `checksums`."""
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
        _idx_checksums(
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": NamedSet(
        ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"],
        _idx_checksums(
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
}


def downloaded(name: str, context: LoadContext) -> Path:
    """Download any missing or damaged files of the dataset `name`, and return the first's path.

    On return, all files of the dataset are in the cache and match their checksums.
    """
    named, folder = SETS[name], cache.root() / "datasets" / name
    for file, md5 in named.files.items():
        if failures := _try_download([site + file for site in named.sites], md5, folder, context):
            if (folder / file).exists():
                failures.append(f"{folder / file} does not match its checksum")
            raise InputError(
                f"Cannot download {name}: {'; '.join(failures)}. Without a connection, get "
                f"{', '.join(named.files)} from {named.sites[-1]} elsewhere, and put "
                f"{'them' if len(named.files) > 1 else 'it'} in {folder}."
            )
    return folder / next(iter(named.files))


def _try_download(urls: Sequence[str], md5: str, folder: Path, context: LoadContext) -> list[str]:
    """Download one file into `folder` from the first of `urls` that works.

    Return an empty list once the file is in place, or else the reason why each URL failed.
    """
    import pooch  # Imported here because the import is slow.

    failures, show_progress = [], context.progress and sys.stderr.isatty()
    downloader = pooch.HTTPDownloader(progressbar=show_progress, timeout=_TIMEOUT)
    for url in urls:
        try:
            pooch.retrieve(url, f"md5:{md5}", url.rpartition("/")[2], folder, downloader=downloader)
            return []
        except OSError as error:
            status = getattr(getattr(error, "response", None), "reason", None)
            failures.append(f"{url} failed ({status or error.strerror or 'incomplete response'})")
        except ValueError:
            failures.append(f"what {url} sent does not match its checksum")
    return failures
