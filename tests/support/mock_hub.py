"""Servers on loopback that play the Hugging Face hub, its file store and a proxy."""

import hashlib
import json
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

PAGE = 4


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((unquote(self.path), self.headers))
        self.server.respond(self)

    do_HEAD = do_CONNECT = do_GET

    def reply(self, status, body=b"", headers=None, stop_after=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:stop_after])

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Records each request, and answers with `respond`."""

    def __init__(self, respond, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.respond = respond
        self.requests = []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


def tunnel_to(server):
    """What a proxy does with CONNECT, for this one destination."""

    def respond(request):
        assert request.path == f"127.0.0.1:{server.server_port}"
        with socket.create_connection(server.server_address) as far:
            request.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            other = {far: request.connection, request.connection: far}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[source].sendall(data)

    return respond


def is_large(path):
    return path.endswith((".safetensors", ".gguf"))


def checksum(path, content):
    if is_large(path):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class MockHub:
    """The repository owner/model. Like the real hub, it lists files in pages and sends large ones from elsewhere."""

    def __init__(self, files, tls=None):
        self.files = files
        self.commit = "a" * 40
        self.listed = {}  # Fields that override a file's entry in the listing.
        self.send = self.send_range
        self.api = Server(self.respond, tls)
        self.store = Server(
            lambda request: self.send(request, self.files[unquote(urlsplit(request.path).path[1:])]), tls
        )
        self.store.url = self.store.url.replace("127.0.0.1", "localhost")

    def stop(self):
        self.api.stop()
        self.store.stop()

    def downloads(self):
        return [path.split(self.commit + "/")[1] for path, _ in self.api.requests if f"/resolve/{self.commit}" in path]

    @staticmethod
    def send_range(request, content, stop_after=None):
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        headers = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"} if start else {}
        request.reply(206 if start else 200, content[start:], headers, stop_after)

    def entry(self, path):
        size, oid = len(self.files[path]), checksum(path, self.files[path])
        large = {"oid": "0" * 40, "lfs": {"oid": oid, "size": size, "pointerSize": 130}} if is_large(path) else {}
        return {"type": "file", "path": path, "size": size, "oid": oid, **large, **self.listed.get(path, {})}

    def respond(self, request):
        url = urlsplit(request.path)
        if url.path.startswith("/api/models/owner/model/tree/"):
            start = int(parse_qs(url.query).get("cursor", [0])[0])
            entries = [self.entry(path) for path in self.files]
            link = {"Link": f'<{self.api.url}{url.path}?cursor={start + PAGE}>; rel="next"'}
            request.reply(200, json.dumps(entries[start : start + PAGE]).encode(), entries[start + PAGE :] and link)
        elif url.path.startswith("/api/models/owner/model"):
            request.reply(200, json.dumps({"id": "owner/model", "sha": self.commit}).encode())
        elif url.path.startswith("/owner/model/resolve/"):
            path = unquote(url.path.split("/", 5)[5])
            content = self.files[path]
            headers = {"X-Repo-Commit": self.commit, "ETag": checksum(path, content), "X-Linked-Size": len(content)}
            if is_large(path):
                request.reply(302, headers={**headers, "Location": f"{self.store.url}/{quote(path)}?signature=1"})
            else:
                request.reply(200, content, headers)
        elif "/owner/renamed/" in url.path:
            request.reply(307, headers={"Location": request.path.replace("/renamed/", "/model/")})
        else:
            request.reply(401)
