import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from torchvision import datasets

from scotopic import InputError
from scotopic.data.datasets.layouts import named

from helpers import pictures, read_splits, write_idx


@pytest.fixture
def site(tmp_path, monkeypatch, cache_folder):
    """Serve a fake MNIST on the loopback interface, exposing its `files` and `requests`."""
    images, labels = pictures(2)
    for name in named.SETS["mnist"].files:
        write_idx(tmp_path / name, images[..., 0] if "images" in name else labels)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            content = server.files.get(self.path.removeprefix("/mirror/"))
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", str(len(content or "")))
            self.end_headers()
            self.wfile.write((content or b"")[: server.cut])

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
        server.requests, server.cut = [], None
        sums = {name: hashlib.md5(content).hexdigest() for name, content in server.files.items()}
        sites = [f"http://127.0.0.1:{server.server_port}/{part}/" for part in ("gone", "mirror")]
        monkeypatch.setitem(
            named.SETS, "mnist", replace(named.SETS["mnist"], sites=sites, files=sums)
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_a_set_is_downloaded_once(site):
    for _ in range(2):
        assert {name: len(split) for name, split in read_splits("mnist").items()} == {
            "train": 6,
            "test": 6,
        }
    assert sum(path.startswith("/mirror") for path in site.requests) == 4


@pytest.mark.parametrize("fault", ["cut short", "altered"])
def test_a_bad_download_leaves_nothing_behind(site, cache_folder, fault):
    site.cut = 20 if fault == "cut short" else None
    if fault == "altered":
        site.files = {name: content + b"!" for name, content in site.files.items()}
    with pytest.raises(InputError, match="mirror/.*(failed|does not match its checksum)"):
        read_splits("mnist")
    assert not list(cache_folder.rglob("*ubyte*"))


def test_a_damaged_copy_is_replaced(site, cache_folder):
    read_splits("mnist")
    (cache_folder / "datasets/mnist/t10k-labels-idx1-ubyte.gz").write_bytes(b"")
    assert len(read_splits("mnist")["test"]) == 6


def test_offline_the_message_says_where_the_files_go_and_that_works(site, cache_folder):
    files, site.files = site.files, {}
    with pytest.raises(InputError, match="t10k-labels-idx1-ubyte.gz") as error:
        read_splits("mnist")
    folder = cache_folder / "datasets/mnist"
    assert str(error.value).endswith(f"put them in {folder}.")
    for name, content in files.items():
        (folder / name).write_bytes(content)
    assert len(read_splits("mnist")["train"]) == 6


def test_a_local_folder_of_that_name_comes_first(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mnist").mkdir()
    with pytest.raises(InputError, match="no class folders"):
        read_splits("mnist")
    assert not site.requests


def test_the_addresses_and_checksums_are_those_that_torchvision_has():
    for name, peer in (("cifar10", datasets.CIFAR10), ("cifar100", datasets.CIFAR100)):
        ours = named.SETS[name]
        assert {ours.sites[0] + file: md5 for file, md5 in ours.files.items()} == {
            peer.url: peer.tgz_md5
        }
    for name, peer in (("mnist", datasets.MNIST), ("fashion-mnist", datasets.FashionMNIST)):
        assert named.SETS[name].files == dict(peer.resources)
        assert set(named.SETS[name].sites) == set(peer.mirrors)
