"""A shop's API for docs/tutorial.md. It keeps its orders in memory, and listens on loopback."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ADDRESS = ("127.0.0.1", 8790)
ORDERS = {
    "/orders/1": {"status": "open", "address": "1 Mill Lane"},
    "/orders/2": {"status": "shipped", "address": "2 Quay Street"},
}


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer({})

    def do_PATCH(self) -> None:
        self.answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))

    def answer(self, changes: dict[str, str]) -> None:
        if self.headers["authorization"] != "Bearer shop-key":
            return self.send_error(401)
        if self.path not in ORDERS:
            return self.send_error(404)
        ORDERS[self.path].update(changes)
        body = json.dumps(ORDERS[self.path]).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """The gate's log is the one to read."""


ThreadingHTTPServer(ADDRESS, Shop).serve_forever()
