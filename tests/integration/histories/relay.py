"""Two further URLs of the lab's EC2, on the loopback of each node and of the controller. They note who calls."""

import json

from vpclab import layout

PORTS = (8401, 8402)
URLS = tuple(f"http://127.0.0.1:{port}" for port in PORTS)
PROFILES = {"blue": "KEYOFBLUE", "green": "KEYOFGREEN"}
CREDENTIALS = "".join(
    f"[{name}]\naws_access_key_id = {key}\naws_secret_access_key = testing\n" for name, key in PROFILES.items()
)
PROGRAM = f"""
import http.client, http.server, json, re, sys, threading

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        call = {{
            "url": f"http://127.0.0.1:{{self.server.server_port}}",
            "key": re.search("Credential=([^/]*)", self.headers["Authorization"])[1],
            "headers": dict(self.headers),
            "body": body.decode(),
        }}
        with open(sys.argv[1], "a") as log:
            log.write(json.dumps(call) + "\\n")
        ec2 = http.client.HTTPConnection({layout.EC2_ADDRESS!r})
        ec2.request("POST", "/", body, dict(self.headers))
        reply = ec2.getresponse()
        text = reply.read()
        self.send_response_only(reply.status)
        self.send_header("Content-Length", len(text))
        self.end_headers()
        self.wfile.write(text)

for port in {PORTS}:
    threading.Thread(target=http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever).start()
print("listening", flush=True)
"""
LOG = "/run/relay.log"
NODE_FILES = {
    "/root/.aws/credentials": CREDENTIALS,
    "/usr/local/lib/relay.py": PROGRAM,
    "/etc/systemd/system/relay.service": f"[Service]\nExecStart=python3 -IS /usr/local/lib/relay.py {LOG}\n",
    "/etc/systemd/system/multi-user.target.d/relay.conf": "[Unit]\nWants=relay.service\n",
}


def calls_in(log):
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
