"""Data sets by name, from a server on loopback."""

import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl
import pytest
from helpers import towns

import stagewise
from stagewise._data.datasets import named
from stagewise._data.pairs import read_pairs

FACTS = json.dumps(towns(12)).encode()


@pytest.fixture
def server(monkeypatch):
    """Each request takes the next of `replies`: the bytes to send, and the length to announce, if any."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.asked.append(self.path)
            body, length = httpd.replies.pop(0) if httpd.replies else (None, None)
            self.send_response(404 if body is None else 200)
            if length:
                self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    httpd = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    httpd.asked, httpd.replies = [], []
    threading.Thread(target=httpd.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    for name, sources in named.NAMED.items():
        local = [source._replace(address=f"http://127.0.0.1:{httpd.server_port}/") for source in sources]
        monkeypatch.setitem(named.NAMED, name, local)
    monkeypatch.setenv("STAGEWISE_DATA", "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    yield httpd
    httpd.shutdown()
    httpd.server_close()


def kept():
    return sorted(path.name for path in Path("cache").rglob("*") if path.is_file() and path.name != ".lock")


def test_a_name_is_downloaded_once(server, cli):
    server.replies = [(FACTS, len(FACTS))]
    assert cli("facts", "counterfact", "--json")["items"] == 12
    assert stagewise.read_facts("CounterFact").facts == stagewise.read_facts(towns(12)).facts
    assert server.asked == ["/counterfact.json"]


CUT = [(FACTS[:200], len(FACTS)), (FACTS[:200], None), (b"<html>Log in</html>", None), (None, None)]


@pytest.mark.parametrize("bad", CUT, ids=["cut", "cut with no length", "login page", "404"])
def test_a_bad_download_is_retried_and_never_kept(server, bad):
    server.replies = [bad] * 3
    with pytest.raises(stagewise.InputError, match=r"put it at cache/counterfact/counterfact\.json"):
        stagewise.read_facts("counterfact")
    assert len(server.asked) == 3 and kept() == []
    server.replies = [bad, (FACTS, None)]
    assert len(stagewise.read_facts("counterfact").group("trained")) == 12


def test_offline_the_file_can_be_put_where_the_message_says(server, cli):
    server.shutdown()
    server.server_close()
    place = Path(cli("facts", "counterfact", "--json", code=2)["error"].split()[-1])
    place.write_bytes(FACTS)
    assert cli("facts", "counterfact", "--json")["items"] == 12


def zipped(folder, inside, leave_out=None):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        for path in (path for path in folder.iterdir() if path.name != leave_out):
            file.write(path, f"{inside}/{path.name}")
    return archive.getvalue()


def test_an_archive_is_unpacked_only_if_it_has_the_published_files(server, shared):
    whole = zipped(shared / "blimp", "blimp-0/data")
    server.replies = [(zipped(shared / "blimp", "blimp-0/data", "causative.jsonl"), None)]
    with pytest.raises(stagewise.InputError, match="checksum"):
        read_pairs("blimp")
    next(Path("cache").rglob("*.zip")).unlink()
    server.replies = [(whole[:-9], None), (whole, None)]
    for _ in range(2):
        assert len(list(named.fetch_dataset("blimp").glob("*.jsonl"))) == 67
    assert len(server.asked) == 3


def test_where_the_first_host_is_gone_the_second_is_asked(server, shared):
    gone = [(None, None)] * 3
    server.replies = [*gone, (zipped(shared / "protein" / "flip", "splits"), None)]
    assert sorted(path.stem for path in named.fetch_dataset("flip").iterdir()) == ["mask", "sampled", "sequences"]
    copy = shared / "hotpotqa" / "hf_layout_hotpot_dev_distractor_v1.json"
    pl.read_json(copy).write_parquet(table := io.BytesIO())
    server.replies = [*gone, (table.getvalue()[:-9], None), (table.getvalue(), None)]
    for _ in range(2):
        assert stagewise.read_facts("hotpotqa").facts == stagewise.read_facts(copy).facts
    assert len(server.asked) == 9


def test_flip_is_three_files_and_is_not_facts(server):
    server.replies = [(b">a\nAC\n", None)] * 3
    with pytest.raises(stagewise.InputError, match="reproduce proteins --data flip"):
        stagewise.read_facts("flip")
    assert kept() == ["resolved.fasta", "sampled.fasta", "sequences.fasta"]


def test_a_folder_of_that_name_wins(server):
    Path("blimp").mkdir()
    Path("blimp/mine.jsonl").write_text('{"good": "a", "bad": "b"}')
    assert len(read_pairs("blimp").table) == 1 and server.asked == []
