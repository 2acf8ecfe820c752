"""Running commands in some place of a lab, and waiting."""

import contextlib
import shlex
import subprocess
import time
from collections.abc import Iterator

from ..httpserver import url_of

_PEER_SERVER = """
import http.server, socket, socketserver, sys
class Server(socketserver.ThreadingTCPServer):
    address_family, allow_reuse_address = socket.AF_INET6, True
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + self.client_address[0].removeprefix("::ffff:").encode())
server = Server(("::", int(sys.argv[1])), Handler)
print("listening", flush=True)
server.serve_forever()
"""


class Failure(AssertionError):
    """Something that had to work has not. No wait takes that for "not yet"."""


class CommandError(Failure):
    def __init__(self, place, command, result):
        shown = command if isinstance(command, str) else shlex.join(map(str, command))
        super().__init__(f"{place}: `{shown}` exited with {result.returncode}\n{result.stdout}{result.stderr}")
        self.result = result


def wait_until(condition, timeout=60, interval=0.2, what=None):
    """Return the condition's first true value. A failed `assert` in it counts as not yet; a failed command does not.

    Where a command is expected to fail for a while, ask `succeeds`, or read the output of `run`.
    """
    deadline = time.monotonic() + timeout
    while True:
        asked = time.monotonic()
        try:
            last = condition()
        except Failure:
            raise
        except AssertionError as error:
            last = error
        else:
            if last:
                return last
        if time.monotonic() > deadline:
            subject = what or getattr(condition, "__name__", "the condition")
            raise AssertionError(f"waited {timeout} s for {subject}; last saw: {last!s}")
        # A costly condition must not take the processor from what it waits for.
        time.sleep(max(interval, min(time.monotonic() - asked, 1)))


class Shell:
    """A place where commands run. A command is a string for `sh -c`, or a list of words."""

    name: str

    def argv(self, command, env=None):
        """The words that run the command there, for subprocess."""
        words = ["sh", "-c", command] if isinstance(command, str) else [*map(str, command)]
        settings = [f"{name}={value}" for name, value in (env or {}).items()]
        return self._wrap(["env", *settings, *words] if settings else words)

    def _wrap(self, words):
        raise NotImplementedError

    def run(self, command, *, input="", env=None, check=False, timeout=600, text=True, pass_fds=()):
        """Return the CompletedProcess. A failure is an error only with `check`."""
        if not text and isinstance(input, str):
            input = input.encode()
        result = subprocess.run(
            self.argv(command, env),
            input=input,
            capture_output=True,
            timeout=timeout,
            pass_fds=pass_fds,
            **({"encoding": "utf-8", "errors": "replace"} if text else {}),
        )
        if check and result.returncode:
            raise CommandError(self.name, command, result)
        return result

    def sh(self, command, **options):
        """Return the output, stripped, of a command that must succeed."""
        return self.run(command, check=True, **options).stdout.strip()

    def succeeds(self, command, **options):
        return self.run(command, **options).returncode == 0

    def popen(self, command, env=None, **options):
        """Start a command in the background; `kill()` ends it."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen(self.argv(command, env), **(pipes | options))

    def ping(self, target, source=None, wait=3, ipv6=False):
        """Whether an address, a node or a container answers within `wait` seconds."""
        options = ["-I", source] if source else []
        address = _address_of(target, ipv6)
        command = ["ping", "-n", "-c1", "-i0.2", f"-w{wait}", *options, address]
        return self.run(command).returncode == 0

    def fetch(self, target: object, port: int = 80, path: str = "/", wait: int = 5, ipv6: bool = False) -> str:
        """The page that an address, a node or a container serves over HTTP. It is empty if nothing answers."""
        url = url_of(_address_of(target, ipv6), port) + path
        return self.run(["curl", "--silent", "--globoff", "--max-time", wait, url]).stdout.strip()

    @contextlib.contextmanager
    def serving_peer(self, port: int = 80) -> Iterator[None]:
        """Run a web server for both families, which answers with the caller's address."""
        with self.popen(["python3", "-IS", "-c", _PEER_SERVER, port]) as server:
            try:
                if not server.stdout.readline():
                    raise Failure(f"{self.name} cannot listen on port {port}")
                yield
            finally:
                server.kill()


def _address_of(target: object, ipv6: bool) -> str:
    """Text is an address of either family. Of anything else, `ipv6` chooses which address is meant."""
    address = getattr(target, "ipv6_address" if ipv6 else "address", target)
    if address is None:
        raise ValueError(f"{target} has no IPv6 address")
    return str(address)
