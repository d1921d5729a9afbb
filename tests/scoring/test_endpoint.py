"""A server on loopback that misbehaves. tests/api/test_export.py has a real one."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import stagewise
from stagewise._models import connection

FACTS = [{"prompt": "The capital of Peru is", "answer": "Lima"}]
CHAT = stagewise.read_facts(FACTS, chat=True, chat_template_kwargs={"enable_thinking": True})


def reply(content, finish="stop"):
    return 200, {"choices": [{"message": {"content": content}, "text": content, "finish_reason": finish}]}


@pytest.fixture
def server(monkeypatch):
    """Each request takes the next of `replies`. One that is None never comes."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
            httpd.asked.append((self.path, body, self.headers["Authorization"]))
            if (answer := httpd.replies.pop(0)) is None:
                return over.wait(30)
            self.send_response(answer[0])
            self.send_header("Location", "/elsewhere")
            self.send_header("Retry-After", "3600")
            self.end_headers()
            self.wfile.write(json.dumps(answer[1]).encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    httpd, over = ThreadingHTTPServer(("127.0.0.1", 0), Handler), threading.Event()
    httpd.asked, httpd.replies, httpd.url = [], [], f"http://127.0.0.1:{httpd.server_port}"
    threading.Thread(target=httpd.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(connection, "BACKOFF", 0)
    monkeypatch.setattr("stagewise._data.costs.outside.NEAR_QUESTIONS", 0)  # so that one question is one request
    yield httpd
    over.set()
    httpd.shutdown()
    httpd.server_close()


def test_a_busy_server_is_asked_again_and_only_so_often(server, monkeypatch):
    server.replies = [(503, {}), (429, {}), reply("Lima.")]
    assert stagewise.score(CHAT, "m", endpoint=server.url).recalled == 1
    server.replies = [(500, {})] * 9
    with pytest.raises(OSError, match="answered 500"):
        stagewise.score(CHAT, "m", endpoint=server.url)
    assert len(server.replies) == 5
    server.replies = [None] * 9
    monkeypatch.setattr(connection, "TIMEOUTS", (5, 0.2))
    with pytest.raises(OSError, match="no answer in 4 tries"):
        stagewise.score(CHAT, "m", endpoint=server.url)


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_addresses_as_people_type_them(server, ending, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for another host")
    server.replies = [(200, {"data": [{"id": "only"}]}), reply("Quito")]
    assert stagewise.score(CHAT, endpoint=server.url + ending).recalled == 0
    (_, (path, body, key)) = server.asked
    assert (path, key, body["model"], body["temperature"]) == ("/v1/chat/completions", None, "only", 0)
    assert body["messages"] == [{"role": "user", "content": FACTS[0]["prompt"]}]
    assert body["chat_template_kwargs"] == {"enable_thinking": True}


def test_a_plain_prompt_is_completed_and_read_to_the_end_of_its_line(server):
    server.replies = [reply(" Lima\nThe capital of", "length")]
    assert stagewise.score(FACTS, "m", endpoint=server.url).table["reply"].to_list() == ["Lima"]
    assert server.asked[0][0] == "/v1/completions" and server.asked[0][1]["prompt"] == FACTS[0]["prompt"]


def test_a_model_that_is_still_thinking_gets_more_tokens(server):
    server.replies = [reply(None, "length"), reply("Lima")]
    assert stagewise.score(CHAT, "m", endpoint=server.url).recalled == 1
    assert server.asked[1][1]["max_tokens"] > 1000 > server.asked[0][1]["max_tokens"]


@pytest.mark.parametrize(
    ("ending", "answer", "said"),
    [
        ("#m", (401, "wrong key hush-1234"), "Set STAGEWISE_API_KEY"),
        ("#m", (307, {}), "answered 307"),
        ("#m", (200, {"message": "Lima"}), "does not answer as OpenAI"),
        ("", (200, {"data": [{"id": "a"}, {"id": "b"}]}), "'a', 'b'. Name one"),
        ("/v1?key=hush-1234", None, "may hold no key"),
        (":80/v1", None, "whole address"),
    ],
)
def test_what_is_refused_never_shows_the_key(server, ending, answer, said, monkeypatch):
    monkeypatch.setenv("STAGEWISE_API_KEY", "hush-1234")
    server.replies = [answer]
    with pytest.raises(stagewise.InputError, match=said) as error:
        stagewise.score(CHAT, endpoint=server.url + ending)
    assert "hush" not in str(error.value) and len(server.asked) == bool(answer)


def test_a_key_goes_to_one_server_only(server, monkeypatch):
    monkeypatch.setenv("STAGEWISE_API_KEY", "hush-1234")
    with pytest.raises(stagewise.InputError, match="several servers"):
        stagewise.compare_models([server.url, server.url.replace("127.0.0.1", "localhost")], CHAT)
    assert not server.asked
