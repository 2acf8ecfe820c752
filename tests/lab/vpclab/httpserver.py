"""A threaded HTTP server. Unlike a WSGI application, its handler can drop a connection."""

import contextlib
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def url_of(address: str, port: int) -> str:
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


class Server(socketserver.ThreadingTCPServer):
    """Serves `answer(source, method, path, headers, body)`, which returns a Reply or None."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 1024

    def __init__(self, address, answer):
        self.address_family = family_of(address[0])
        super().__init__(address, _Handler)
        self.answer = answer
        self.url = url_of(*self.server_address[:2])
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # Callers get killed in the middle of a request on purpose.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        reply = None
        if len(body) == length:
            source = self.client_address[0]
            reply = self.server.answer(source, self.command, self.path, self.headers, body)
        if reply is None:
            self.close_connection = True
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)
            return
        self.send_response(reply.status)
        self.send_header("Content-Length", str(len(reply.body)))
        for name, value in reply.headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    do_POST = do_PUT = do_GET

    def log_message(self, *arguments):
        pass
