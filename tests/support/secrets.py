"""Secrets that are easy to find again, servers that note which they hear, and a search of what is left."""

import base64
import contextlib
import gzip
import re
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import zstandard

_OPENERS = {".zst": zstandard.open, ".gz": gzip.open}


def secret(place):
    """It has no digit, so that nothing can tell it from a word but where it stands."""
    return f"sesame{place}"


def places_in(data):
    """Name the secrets in some bytes, whether plain or in base64."""
    words = re.findall(rb"[A-Za-z0-9+/]{8,}", data)
    decoded = (base64.b64decode(word[: len(word) - (len(word) % 4 == 1)] + b"==") for word in words)
    return {place.decode() for place in re.findall(rb"sesame([a-z]*)", b" ".join([data, *decoded]))}


def places_below(folder):
    """Name the secrets in each file, or in its path, that has any."""
    found = {}
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        with contextlib.suppress(FileNotFoundError), _OPENERS.get(path.suffix, open)(path, "rb") as file:
            if places := places_in(bytes(path) + b" " + file.read()):
                found[str(path.relative_to(folder))] = places
    return found


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.requestline}\n{self.headers}".encode() + body
        self.server.heard |= places_in(request)
        status, reply = (400, request) if self.server.complains else self.server.answer(self.path, body)
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json" if reply[:1] in b"{[" else "text/plain")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def listener(answer):
    """Yield a server with an `address` and the places it has `heard`. If it `complains`, it repeats all."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.address, server.heard, server.complains = f"127.0.0.1:{server.server_port}", set(), False
        server.answer = answer if callable(answer) else lambda *_: (200, answer.encode())
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def forwarding_to(url):
    def answer(path, body):
        try:
            with urllib.request.urlopen(url + path, body or None, timeout=5) as reply:
                return reply.status, reply.read()
        except urllib.error.HTTPError as reply:
            with reply:
                return reply.code, reply.read()

    return answer
