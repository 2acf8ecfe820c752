"""A forward proxy for plain HTTP, run on a node. It logs each host, and passes on only what is for argv[1]."""

import http.client
import http.server
import sys
from urllib.parse import urlsplit


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        host = urlsplit(self.path).netloc
        with open(sys.argv[2], "a") as log:
            print(host, file=log)
        if host != sys.argv[1]:
            self.send_error(403)
            return
        upstream = http.client.HTTPConnection(host)
        upstream.request("POST", "/", self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers))
        response = upstream.getresponse()
        body = response.read()
        self.send_response(response.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.do_POST()

    def do_PUT(self):
        self.do_POST()


if __name__ == "__main__":
    http.server.ThreadingHTTPServer(("127.0.0.1", 3128), Handler).serve_forever()
