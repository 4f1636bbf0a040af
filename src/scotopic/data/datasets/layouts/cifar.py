"""Read CIFAR-10 and CIFAR-100 as published: binary or Python batches, in a folder or an archive.

An archive is read in memory and never unpacked, so no path in it can reach the disk.
"""

import math
import operator
import re
import tarfile
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts.arrays import from_tuple
from scotopic.data.datasets.layouts.listing import Listings
from scotopic.data.datasets.layouts.plain_pickle import as_text, read_dict
from scotopic.data.io.limits import ARCHIVE
from scotopic.data.io.text import decoded_text
from scotopic.data.io.walk import files_in, subfolders
from scotopic.errors import InputError, abbreviated_list

_BATCH = re.compile(r"((?P<train>data_batch_[0-9]|train)|test_batch|test)(\.bin)?")
_NAME_FILES = ("batches.meta", "meta", "batches.meta.txt", "fine_label_names.txt")
_ARCHIVES = (".tar.gz", ".tgz", ".tar")
_SHAPE = (3, 32, 32)
_REMEDY = "Download it again."


def is_cifar(path: Path) -> bool:
    """Return whether `path` is a tar archive, a CIFAR batch or a folder of CIFAR batches."""
    if path.is_dir():
        return bool(_folders_with_batches(path))
    return path.name.lower().endswith(_ARCHIVES) or _is_batch(path.name)


def list_cifar(path: Path, context: LoadContext) -> Listings:
    """List the training and test splits of CIFAR-10 or CIFAR-100.

    `path` is the archive, the folder of the batches, the folder above that, or one of the batches.
    """
    files = _read_archive(path) if path.name.lower().endswith(_ARCHIVES) else _read_folder(path)
    forms = {(name.endswith(".bin"), "batch" in name): name for name in filter(_is_batch, files)}
    if len(forms) > 1:
        raise InputError(
            f"{path} mixes batches of different CIFAR datasets or formats: "
            f"{abbreviated_list(sorted(forms.values()))}. Keep each in a folder of its own."
        )
    batches: dict[str, list[tuple[NDArray[Any], NDArray[Any]]]] = {}
    classes = None
    for name, content in sorted(files.items()):
        try:
            if match := _BATCH.fullmatch(name):
                split = "train" if match["train"] else "test"
                batches.setdefault(split, []).append(_parse_batch(name, content))
            else:
                classes = _class_names(name, content)
        except InputError as error:
            raise InputError(f"Cannot read {name} in {path}: {error}") from None
        except Exception as error:  # A damaged pickle can raise nearly anything.
            reason = ascii(str(error))[1:-1][:200]
            raise InputError(f"{name} in {path} is not CIFAR's ({reason}). {_REMEDY}") from None
    if not batches:
        raise InputError(f"{path} holds no CIFAR batches. Unpack it, and give the folder.")
    if 0 < (count := sum(name.startswith("data_batch") for name in files)) < 5:
        context.note("incomplete", f"{path} has {count} of CIFAR-10's 5 training batches.", _REMEDY)
    listings = {}
    for split, parts in batches.items():
        images, labels = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        pair = images.transpose(0, 2, 3, 1) if context.options.axes == "YXC" else images, labels
        listings[split] = from_tuple(pair, classes, f"the {split} batches of {path}", context)
    return listings


def _is_batch(name: str) -> bool:
    """Return whether `name` is that of a CIFAR data file, such as `data_batch_1` or `test.bin`."""
    return bool(_BATCH.fullmatch(name))


def _is_cifar_file(name: str) -> bool:
    """Return whether a file of this name holds a batch or the class names."""
    return name in _NAME_FILES or _is_batch(name)


def _folders_with_batches(folder: Path) -> list[Path]:
    """Return those of `folder` and its `cifar-*` subfolders that contain batches."""
    inner = [subfolder for subfolder in subfolders(folder) if subfolder.name.startswith("cifar-")]
    return [candidate for candidate in (folder, *inner) if any(map(_is_batch, files_in(candidate)))]


def _read_folder(path: Path) -> dict[str, bytes]:
    """Read the batches and class name files at `path`, and return their bytes by file name."""
    folder, *others = _folders_with_batches(path) if path.is_dir() else [path.parent]
    if others:
        raise InputError(f"Both {folder} and {others[0]} hold CIFAR batches. Give one of them.")
    try:
        return {
            name: (folder / name).read_bytes() for name in files_in(folder) if _is_cifar_file(name)
        }
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. {_REMEDY}") from None


def _read_archive(path: Path) -> dict[str, bytes]:
    """Read the batches and class name files in a tar archive, and return their bytes by name."""
    files, total = {}, 0
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                # With such a header, tarfile would loop for ever.
                if member.size < 0 or archive.offset <= member.offset:
                    raise tarfile.ReadError
                total += member.size + tarfile.BLOCKSIZE
                ARCHIVE.check(total, f"{path} expands to at least")
                name = PurePosixPath(member.name).name
                if (
                    member.isfile()
                    and _is_cifar_file(name)
                    and (file := archive.extractfile(member))
                ):
                    if name in files:
                        raise InputError(f"{path} holds {name} twice. Unpack it, and give one set.")
                    files[name] = _read_rest(file, path)
            # tarfile treats a damaged or missing header as the end of the archive, and stops before
            # gzip's checksum. A complete archive ends in zeros, so check the remainder.
            if files and set(_read_rest(archive.fileobj, path)) != {0}:
                raise tarfile.ReadError
    except InputError:
        raise
    except Exception:  # tarfile and each decompressor have errors of their own.
        raise InputError(f"{path} is damaged, or is not a tar archive. {_REMEDY}") from None
    return files


def _read_rest(stream: object, path: Path) -> bytes:
    """Read the rest of `stream`, up to the size limit for archives.

    It is read in pieces, since a single read would allocate whatever size a header declares.
    """
    return ARCHIVE.read(cast(BufferedIOBase, stream), path)


def _parse_batch(name: str, content: bytes) -> tuple[NDArray[Any], NDArray[Any]]:
    """Parse a binary or pickled batch, and return its images [N, 3, 32, 32] and labels [N]."""
    if name.endswith(".bin"):
        prefix = 1 if "batch" in name else 2  # CIFAR-100 has a coarse label before the fine one.
        rows = np.frombuffer(content, np.uint8).reshape(-1, prefix + math.prod(_SHAPE))
        images, labels = rows[:, prefix:].reshape(-1, *_SHAPE), rows[:, prefix - 1]
    else:
        batch = read_dict(content)
        if batch["data"].shape[1:] not in (_SHAPE, (math.prod(_SHAPE),)):
            raise InputError(
                f"its images have the shape {list(batch['data'].shape)}, not CIFAR's [N, 3072]. "
                "Save them and their labels with numpy.savez."
            )
        images = batch["data"].reshape(-1, *_SHAPE)
        numbers = batch["fine_labels" if "fine_labels" in batch else "labels"]
        labels = np.fromiter(map(operator.index, numbers), np.int64)
    if len(images) != len(labels) or not len(images):
        raise ValueError(f"it has {len(images)} images and {len(labels)} labels")
    return images, labels


def _class_names(name: str, content: bytes) -> list[str]:
    """Parse the class names from the `content` of a text file or a pickled `meta` file."""
    if name.endswith(".txt"):
        return list(filter(None, map(str.strip, decoded_text(content, name)[0].splitlines())))
    meta = read_dict(content)
    names = meta.get("fine_label_names") or meta["label_names"]
    if not isinstance(names, list | tuple) or not all(isinstance(n, str | bytes) for n in names):
        raise ValueError("its classes are not a list of names")
    return list(map(as_text, names))
