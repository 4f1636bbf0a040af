"""Measure how quickly each kind of oversized input is refused, with memory limited to 2 GB.

    python benchmarks/reliability/input_limits.py

This needs Linux.
"""

import gzip
import io
import os
import resource
import struct
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
from PIL import Image

CAP, SIDE = 2 * 10**9, 20_000
ZEROS = 20 * 10**9


def zeros_gzipped() -> bytes:
    return gzip.compress(bytes(10**7)) * (ZEROS // 10**7)


def in_folders(root: Path, suffix: str, content: bytes, count: int = 1) -> Path:
    for name in "ab":
        (root / name).mkdir()
        for number in range(count):
            (root / name / f"{number}{suffix}").write_bytes(content)
    return root


def small(kind: str) -> bytearray:
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), kind)
    return bytearray(file.getvalue())


def array_header(shape: tuple[int, ...]) -> bytes:
    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


def png(root: Path) -> Path:
    content = small("PNG")
    content[16:24] = struct.pack(">II", SIDE, SIDE)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return in_folders(root, ".png", content)


def jpeg(root: Path) -> Path:
    content = small("JPEG")
    size = content.index(b"\xff\xc0") + 5
    content[size : size + 4] = struct.pack(">HH", SIDE, SIDE)
    return in_folders(root, ".jpg", content)


def tiff(root: Path) -> Path:
    tifffile.imwrite(file := io.BytesIO(), np.zeros((SIDE, SIDE), "u1"), compression="zlib")
    return in_folders(root, ".tif", file.getvalue())


def npy(root: Path) -> Path:
    header = array_header((SIDE, SIDE))
    for file in in_folders(root, ".npy", header).glob("*/*"):
        os.truncate(file, len(header) + SIDE**2)
    return root


def npz(root: Path) -> Path:
    with zipfile.ZipFile(root / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", array_header((ZEROS // 10**4, 100, 100)))
        archive.writestr("y.npy", array_header((ZEROS // 10**4,)) + bytes(ZEROS // 10**4))
        archive.getinfo("x.npy").file_size += ZEROS
    return root / "a.npz"


def idx(root: Path, count: int = ZEROS // 10**4) -> Path:
    header = gzip.compress(struct.pack(">4I", 0x803, count, 100, 100))
    (root / "train-images-idx3-ubyte.gz").write_bytes(header + zeros_gzipped())
    (root / "train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, count) + bytes(count))
    return root


def idx_with_a_false_header(root: Path) -> Path:
    return idx(root, 10)


def cifar_archive(root: Path) -> Path:
    entry = tarfile.TarInfo("cifar-10-batches-bin/data_batch_1.bin")
    entry.size = ZEROS
    (root / "cifar.tar.gz").write_bytes(gzip.compress(entry.tobuf()) + zeros_gzipped())
    return root / "cifar.tar.gz"


def csv(root: Path) -> Path:
    (root / "a.csv").write_text("path,label\n", "utf-8")
    os.truncate(root / "a.csv", 3 * 10**9)
    return root / "a.csv"


def gzipped_csv(root: Path) -> Path:
    (root / "a.csv.gz").write_bytes(gzip.compress(b"path,label\n") + zeros_gzipped())
    return root / "a.csv.gz"


def parquet(root: Path) -> Path:
    part = pa.table({name: pa.repeat("a", 10**7) for name in ("path", "label")})
    with pq.ParquetWriter(root / "a.parquet", part.schema) as writer:
        for _ in range(7):
            writer.write_table(part)
    return root / "a.parquet"


def cache(root: Path) -> Path:
    """Write images that decode to 200 GB at the image size that `refusal` requests."""
    return in_folders(root, ".png", small("PNG"), count=1000)


CASES = (png, jpeg, tiff, npy, npz, idx, idx_with_a_false_header, cifar_archive)
CASES += (csv, gzipped_csv, parquet, cache)


def capped() -> None:
    """Limit the data segment of this process.

    The address space cannot be limited instead, because PyTorch's libraries alone exceed the cap.
    """
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))


def timed(*arguments: str | Path) -> tuple[float, subprocess.CompletedProcess[str]]:
    command, started = [sys.executable, "-m", "scotopic", "train", *arguments], time.perf_counter()
    ended = subprocess.run(command, capture_output=True, text=True, preexec_fn=capped)
    return time.perf_counter() - started, ended


def refusal(case: Callable[[Path], Path]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        (root := Path(folder, "data")).mkdir()
        size = ["--image-size", "4096", "--model", "small"] * (case is cache)
        seconds, ended = timed(case(root), "--out", Path(folder, "run"), *size)
        cause = " ".join(ended.stderr.partition("error: ")[2].replace(f"{root}/", "").split())
    return f"{case.__name__:24} status {ended.returncode} {seconds:5.1f} s  {cause or ended.stderr}"


if __name__ == "__main__":
    timed("--help")
    print(f"Starting alone takes {timed('--help')[0]:.1f} s.")
    for case in CASES:
        print(refusal(case), flush=True)
