"""A server on loopback that misbehaves. tests/api/test_export.py has a real one."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from serving import serving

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
            self.send_header("Retry-After", httpd.retry_after)
            self.end_headers()
            self.wfile.write(json.dumps(answer[1]).encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    httpd, over = ThreadingHTTPServer(("127.0.0.1", 0), Handler), threading.Event()
    httpd.asked, httpd.replies, httpd.url = [], [], f"http://127.0.0.1:{httpd.server_port}"
    httpd.retry_after = "0"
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


@pytest.mark.parametrize(("header", "wait"), [("7", 7), ("3600", 120)])
def test_retry_after_is_waited_out_up_to_a_limit(server, monkeypatch, header, wait):
    waits = []
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=waits.append, time=time.time))
    server.retry_after = header
    server.replies = [(429, {}), reply("Lima")]
    assert stagewise.score(CHAT, "m", endpoint=server.url).recalled == 1
    assert waits == [wait]


def thinking(thought, content, finish, field="reasoning_content"):
    return 200, {"choices": [{"message": {"content": content, field: thought}, "finish_reason": finish}]}


@pytest.mark.parametrize(
    ("replies", "grade"),
    [
        ([reply(None)], "unanswered"),
        ([reply("Lima", "content_filter")], "unanswered"),
        ([(400, {"error": {"code": "content_filter"}})], "unanswered"),
        ([(500, {"error": {"message": "Failed to parse input at pos 7"}})] * 4, "unanswered"),
        ([thinking("It is Lima", None, "length")] * 2, "unanswered"),
        (
            [thinking("It is Lima", "", "length", "reasoning"), (400, "max_tokens is too large"), (400, "so is this")],
            "unanswered",
        ),
        ([reply("[THINK]It is Lima", "length")] * 2, "unanswered"),
        ([thinking("Not Quito", "Lima", "stop")], "right"),
        ([thinking("Lima?", "Quito", "stop")], "wrong"),
        ([thinking("Hm", "Li", "length"), thinking("Hm", "Lima", "stop")], "right"),
        ([reply("It may be Lima", "length"), reply("It may be Lima.</think>Quito")], "wrong"),
        ([reply("Lima, Lima", "length"), reply("Lima, Lima, and so on.")], "right"),
        ([reply("")], "wrong"),
    ],
)
def test_only_a_final_answer_is_graded_and_no_reply_is_no_wrong_one(server, replies, grade):
    server.replies = list(replies)
    result = stagewise.score(CHAT, "m", endpoint=server.url, judge="none")
    assert (result.replies["grade"].to_list(), server.replies) == ([grade], [])
    assert (result.recalled, result.unanswered.count) == (grade == "right", grade == "unanswered")


def test_a_server_that_refuses_max_tokens_and_a_temperature_is_asked_without(server, monkeypatch):
    monkeypatch.setenv("STAGEWISE_REQUESTS_AT_ONCE", "1")
    two = stagewise.read_facts([*FACTS, {"prompt": "The capital of Mali is", "answer": "Bamako"}], chat=True)
    server.replies = [
        (400, {"error": {"message": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."}}),
        (400, {"error": {"message": "Unsupported value: 'temperature' does not support 0 with this model."}}),
        reply("Lima"),
        reply("Bamako"),
    ]
    result = stagewise.score(two, "m", endpoint=server.url, judge="none")
    assert result.recalled == 1 and any("refuses a temperature" in note for note in result.notes)
    assert [set(body) for _, body, _ in server.asked[2:]] == [{"model", "messages", "max_completion_tokens"}] * 2


def test_thinking_is_turned_off_in_the_way_that_ollama_reads_too(server):
    data = stagewise.read_facts(FACTS, chat=True, chat_template_kwargs={"enable_thinking": False})
    server.replies = [(400, "reasoning_effort must be low, medium or high"), reply("Lima")]
    assert stagewise.score(data, "m", endpoint=server.url, judge="none").recalled == 1
    assert [body.get("reasoning_effort") for _, body, _ in server.asked] == ["none", None]


def test_the_user_sets_how_many_requests_run_at_once(monkeypatch):
    all_there = threading.Barrier(6, timeout=60)
    records = [{"prompt": f"The code of depot {number} is", "answer": "Lima"} for number in range(6)]
    monkeypatch.setenv("STAGEWISE_REQUESTS_AT_ONCE", "6")
    with serving(lambda _: (all_there.wait(), "Lima")[1]) as waiting:
        assert stagewise.score(records, endpoint=waiting.url, judge="none").recalled == 1
        monkeypatch.setenv("STAGEWISE_REQUESTS_AT_ONCE", "0")
        with pytest.raises(stagewise.InputError, match="from 1 to 256"):
            stagewise.score(records, endpoint=waiting.url, judge="none")


def test_ctrl_c_does_not_wait_for_a_stalled_request():
    was_asked, over = threading.Event(), threading.Event()
    Path("facts.json").write_text(json.dumps(FACTS))
    with serving(lambda _: (was_asked.set(), over.wait(), "Lima")[2]) as stalled:
        command = [
            sys.executable,
            "-m",
            "stagewise",
            "score",
            "facts.json",
            "--endpoint",
            stalled.url,
            "--judge",
            "none",
        ]
        environment = os.environ | {"XDG_CACHE_HOME": str(Path("cache").resolve())}
        with subprocess.Popen(
            command, env=environment, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        ) as process:
            try:
                assert was_asked.wait(300)
                process.send_signal(signal.SIGINT)
                assert process.wait(100) != 0  # The request itself would give up after 120 seconds, four times.
            finally:
                process.kill()
                over.set()


def test_every_thought_that_a_template_opened_gets_room_however_many_are_asked_at_once(monkeypatch):
    def request(_connection, _path, body):
        has_room = body["max_tokens"] > 1000
        time.sleep(0.05 * has_room)
        return (reply("Quito?</think>Lima") if has_room else reply("Quito?", "length"))[1]

    monkeypatch.setattr(connection.Connection, "request", request)
    records = [{"prompt": f"The depot {number} is in", "answer": "Lima"} for number in range(20)]
    assert stagewise.score(records, "m", endpoint="http://127.0.0.1", chat=True, judge="none").recalled == 1
