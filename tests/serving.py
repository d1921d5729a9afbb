"""An OpenAI-style server on loopback, whose replies a function gives."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(reply_to):
    """Yield a server with its `url`, the `prompts` that it was sent, and their `keys`.

    `reply_to(prompt)` gives the text of a reply, or an HTTP status.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompt = body["prompt"] if "prompt" in body else body["messages"][-1]["content"]
            server.prompts.append(prompt)
            server.keys.add(self.headers["Authorization"])
            reply = server.reply_to(prompt)
            self.send_response(reply if isinstance(reply, int) else 200)
            self.end_headers()
            choice = {"message": {"content": reply}, "text": reply, "finish_reason": "stop"}
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.reply_to = reply_to
    server.prompts = []
    server.keys = set()
    server.url = f"http://127.0.0.1:{server.server_port}/v1#model"
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
