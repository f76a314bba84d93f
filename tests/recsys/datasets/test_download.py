"""Downloads, against a server on this machine."""

import hashlib
import io
import os
import re
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from recsys import UserError, load_dataset
from recsys.datasets import download as downloads
from recsys.datasets.source import DataSource

FILES = {
    "ml-100k/u.data": "1\t1\t4\t881250949\n",
    "ml-100k/u.user": "1|24|F|artist|85711\n",
    "ml-100k/u.item": "1|A Film (1995)|||" + "|0" * 18 + "|1\n",
    "ml-100k/../../../escaped": "no",
}


def make_zip(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


ARCHIVE = make_zip(FILES)
BODIES = {"good": ARCHIVE, "truncated": ARCHIVE, "corrupt": ARCHIVE[::-1], "other": make_zip({"readme": ""})}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        behavior = self.path.split("/")[1]
        self.server.requests.append(behavior)
        if behavior == "silent":
            self.server.stop_event.wait(5)
        elif behavior not in BODIES:
            self.send_error(404)
        else:
            self.send_response(200)
            self.send_header("Content-Length", str(len(BODIES[behavior])))
            self.end_headers()
            self.wfile.write(BODIES[behavior][:100] if behavior == "truncated" else BODIES[behavior])

    def log_message(self, *_):
        pass


@pytest.fixture
def configure_server(tmp_path, monkeypatch):
    """`configure_server("truncated", "good")` sets the download URLs, and returns the list of requests."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.stop_event = [], threading.Event()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.delenv("RECSYS_DATA_DIR", raising=False)
    monkeypatch.setenv("RECSYS_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(downloads.CHECKSUMS, "ml-100k", hashlib.md5(ARCHIVE).hexdigest())

    def set_urls(*behaviors):
        urls = [f"http://127.0.0.1:{server.server_port}/{behavior}" for behavior in behaviors]
        monkeypatch.setenv("RECSYS_DOWNLOAD_URL", ",".join(urls))
        return server.requests

    set_urls("absent")
    yield set_urls
    server.stop_event.set()
    server.shutdown()
    server.server_close()


def test_second_url_is_used_once(configure_server, tmp_path, capfd):
    requests = configure_server("corrupt", "good")
    assert DataSource().get_pending_download() == "ml-100k"
    assert [load_dataset("ml-100k").items.attributes["genres"] for _ in range(2)] == [["Western"]] * 2
    assert (requests, DataSource().get_pending_download()) == (["corrupt", "good"], None)
    assert [path.name for path in (tmp_path / "cache" / "downloads").iterdir()] == ["ml-100k"]
    assert {path.parent.name for path in tmp_path.rglob("escaped")} <= {"ml-100k"}
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "behavior", "reason"),
    [
        ("ml-100k", "corrupt", "checksum is wrong"),
        ("ml-100k", "truncated", "truncated"),
        ("ml-100k", "absent", "404"),
        ("ml-100k", "silent", "no response"),
        ("ml-latest-small", "corrupt", "not a zip"),
        ("ml-latest-small", "other", "lacks ml-latest-small/movies.csv"),
    ],
)
def test_failure_names_the_reason_and_leaves_no_files(configure_server, tmp_path, monkeypatch, name, behavior, reason):
    configure_server(behavior)
    if behavior == "silent":
        monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(UserError, match=f"(?s){reason}.*RECSYS_DATA_DIR.*dataset='demo'"):
        load_dataset(name)
    assert not list((tmp_path / "cache" / "downloads").iterdir())


def test_data_directory_precedes_download(configure_server, tmp_path, monkeypatch):
    requests = configure_server("good")
    (tmp_path / "data" / "ml-100k").mkdir(parents=True)
    monkeypatch.setenv("RECSYS_DATA_DIR", str(tmp_path / "data"))
    assert (downloads.download_dataset("ml-100k"), requests) == (tmp_path / "data" / "ml-100k", [])
    with pytest.raises(UserError, match=r"lacks u\.data"):
        load_dataset("ml-100k")


@pytest.mark.parametrize(
    "template",
    [
        "http://name:s3cret@{}",
        "http://name:s3,cret@{}",
        "http://name:s3/cret@{}",
        "http://{}?token=s3cret",
        "name:s3cret@{}",
    ],
)
def test_credentials_are_not_in_the_error(configure_server, monkeypatch, capfd, template):
    monkeypatch.setenv(
        "RECSYS_DOWNLOAD_URL", template.format(os.environ["RECSYS_DOWNLOAD_URL"].removeprefix("http://"))
    )
    with pytest.raises(UserError, match="RECSYS_DOWNLOAD_URL") as error:
        load_dataset("ml-100k")
    assert not re.search("s3|cret", "".join([str(error.value), *capfd.readouterr()]))


def test_file_name_is_inserted_before_the_query(monkeypatch):
    monkeypatch.setenv("RECSYS_DOWNLOAD_URL", "http://127.0.0.1/a/?token=1, http://name:a,b@127.0.0.1/b")
    expected = ["http://127.0.0.1/a/ml-1m.zip?token=1", "http://name:a,b@127.0.0.1/b/ml-1m.zip"]
    assert downloads.list_download_urls("ml-1m") == expected
