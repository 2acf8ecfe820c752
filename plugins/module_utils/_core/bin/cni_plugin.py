"""The vpcnet CNI plugin: it hands the call to the agent, which parses it. netavark runs this too, with arguments.

Starting Python is most of an ADD's time, so this imports nothing that is not built in; json alone would double it.
"""

import _socket
import posix
import sys
import time

SOCKET = "/run/vpcnet/agent.sock"
SOCKET_AWAY = "/run/vpcnet/socket-away"
TIMEOUT = 60
SHORT_WAIT = 2
NETAVARK_COMMANDS = ("info", "create", "setup", "teardown")


def call(request: bytes, namespace: list[int], seconds: float) -> bytes:
    agent = _socket.socket(_socket.AF_UNIX)
    try:
        agent.settimeout(seconds)
        agent.connect(SOCKET)
        # The path may mean nothing inside the agent's unit, so the namespace goes as a descriptor.
        rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, each.to_bytes(4, sys.byteorder)) for each in namespace]
        agent.sendall(request[agent.sendmsg([request], rights) :])
        agent.shutdown(_socket.SHUT_WR)
        reply = b""
        while part := agent.recv(65536):
            reply += part
        return reply
    finally:
        agent.close()


def patience() -> float:
    """Seconds to wait for a missing socket. The notice of a play that was killed runs out."""
    try:
        left = posix.stat(SOCKET_AWAY).st_mtime + TIMEOUT - time.time()
    except OSError:
        return SHORT_WAIT
    return min(max(left, SHORT_WAIT), TIMEOUT)


def without_agent(command: bytes, cause: str) -> bytes:
    if command == b"VERSION":
        return b'0{"cniVersion":"1.1.0","supportedVersions":["0.3.0","0.3.1","0.4.0","1.0.0","1.1.0"]}'
    remedy = "run the plugin as root, and see systemctl status vpcnet-agent.socket vpcnet-agent.service"
    key = '"error"' if is_netavark() else f'"cniVersion":"1.1.0","code":{50 if command == b"STATUS" else 11},"msg"'
    return f'1{{{key}:"the vpcnet agent did not answer ({cause}): {remedy}"}}'.encode()


def can_pass_alone(variables: dict[bytes, bytes]) -> bool:
    """Whether the links show enough for a yes. Kubernetes and Nomad take a no, or a long wait, to end containers."""
    command, arguments = variables.get(b"CNI_COMMAND"), variables.get(b"CNI_ARGS", b"")
    if command == b"CHECK" and (b"K8S_POD_NAMESPACE=" in arguments or b"NOMAD_ALLOC_ID=" in arguments):
        return has_link(b"/%s/%s" % (variables.get(b"CNI_CONTAINERID", b""), variables.get(b"CNI_IFNAME", b"")))
    return command == b"STATUS" and has_link(b"")


def has_link(ending: bytes) -> bool:
    """A finished link of ours has its network, its container and that one's interface as its alias."""
    for name in posix.listdir("/sys/class/net") if posix.geteuid() == 0 else ():
        if not name.startswith(("vpcn-", "eni", "cali")):
            continue
        try:
            with open(f"/sys/class/net/{name}/ifalias", "rb") as file:
                alias = file.read().rstrip(b"\n")
        except OSError:
            continue
        if alias.count(b"/") >= 2 and alias.endswith(ending):
            return True
    return False


def exchange(command: bytes, request: bytes, namespace: list[int], *, can_pass: bool) -> bytes:
    """The exit status, and what to print."""
    deadline = 0.0
    while True:
        try:
            reply = call(request, namespace, SHORT_WAIT if can_pass else TIMEOUT)
            cause = "it hung up"
        except (FileNotFoundError, ConnectionRefusedError, BlockingIOError) as error:
            deadline = deadline or time.monotonic() + patience()
            if time.monotonic() <= deadline and command != b"VERSION" and not can_pass:
                time.sleep(0.05)
                continue
            reply, cause = b"", str(error.strerror)
        except OSError as error:
            reply, cause = b"", error.strerror or "timed out"
        if reply != b"R":  # with which an agent that is restarting asks us to call its successor
            return reply or (b"0" if can_pass else without_agent(command, cause))


def is_netavark() -> bool:
    return len(sys.argv) > 1 and sys.argv[1] in NETAVARK_COMMANDS


def main() -> int:
    variables = {name: value for name, value in posix.environ.items() if name.startswith(b"CNI_")}
    command = variables.get(b"CNI_COMMAND", b"")
    path = variables.get(b"CNI_NETNS") if command in (b"ADD", b"CHECK") else None
    if is_netavark():
        command = sys.argv[1].encode()
        variables = {b"NETAVARK_COMMAND": command}
        path = sys.argv[-1].encode(errors="surrogateescape") if command == b"setup" else None
    namespace = []
    if path:
        try:
            namespace.append(posix.open(path, posix.O_RDONLY | posix.O_NONBLOCK))
        except OSError as error:
            variables[b"NETNS_ERROR"] = str(error.strerror).encode()
    config = sys.stdin.buffer.read((1 << 20) + 1) if command not in (b"", b"info") and sys.stdin else b""
    request = b"".join(name + b"=" + value + b"\0" for name, value in variables.items()) + b"\0\0" + config
    reply = exchange(command, request, namespace, can_pass=can_pass_alone(variables))
    sys.stdout.buffer.write(reply[1:])
    sys.stdout.flush()
    return int(reply[:1] != b"0")


if __name__ == "__main__":
    posix._exit(main())  # the interpreter's own teardown takes milliseconds
