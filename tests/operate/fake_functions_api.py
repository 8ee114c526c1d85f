"""The Cloud Functions v2 API's `runtimes.list` on loopback. Google has no emulator for it."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class FakeFunctionsApi(HTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.runtimes = [
            {"name": name, "stage": "GA", "environment": "GEN_2"}
            for name in ("python314", "python315")
        ]
        self.denial_reason: str | None = None
        """If set, every request gets a 403 with this `ErrorInfo` reason."""
        self.requested_paths: list[str] = []

    def build_response(self) -> tuple[int, dict]:
        if self.denial_reason is None:
            return 200, {"runtimes": self.runtimes}
        info = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": self.denial_reason}
        error = {"code": 403, "message": "Denied.", "status": "PERMISSION_DENIED"}
        return 403, {"error": error | {"details": [info]}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        status, body = self.server.build_response()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def start_functions_api() -> Iterator[FakeFunctionsApi]:
    with FakeFunctionsApi() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
