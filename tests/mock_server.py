"""An OpenAI-compatible server on loopback, whose replies a test decides."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def said(text, **more):
    return 200, {"choices": [{"message": {"content": text, **more}, "text": text, "finish_reason": "stop"}]}, {}


@contextmanager
def serving(reply):
    """Yields the address and the requests so far. `reply` gives a status, a body and headers, or None to hang."""
    requests, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            requests.append(self)
            if (answer := reply(self)) is None:
                over.wait()
                return
            status, body, headers = answer
            content = json.dumps(body).encode()
            self.send_response(status)
            usual = {"content-type": "application/json", "content-length": len(content), "retry-after-ms": 1}
            for header in (usual | headers).items():
                if header[1] is not None:
                    self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            over.set()
            server.shutdown()
