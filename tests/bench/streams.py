#!/usr/bin/python3 -IS
"""On a node: a TCP server, and the clients that measure against it. Both keep to one core, so that runs agree."""

import os
import socket
import sys
import time

PORT = 5001
SECONDS = 0.25
CHUNK = 1 << 18


def serve():
    buffer = bytearray(CHUNK)
    with socket.create_server(("", PORT)) as server:
        print("listening", flush=True)
        while True:
            with server.accept()[0] as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                answers = connection.recv(1) == b"?"
                while connection.recv_into(buffer):
                    if answers:
                        connection.send(b"!")


def send(connection):
    """Gigabits a second."""
    data, count, started = bytes(CHUNK), 0, time.perf_counter()
    while time.perf_counter() < started + SECONDS:
        connection.sendall(data)
        count += 1
    connection.shutdown(socket.SHUT_WR)
    connection.recv(1)
    return count * CHUNK * 8 / (time.perf_counter() - started) / 1e9


def ask(connection):
    """Thousands of answers a second."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.send(b"??")
    count, started = 0, time.perf_counter()
    while connection.recv(1) and time.perf_counter() < started + SECONDS:
        connection.send(b"?")
        count += 1
    return count / (time.perf_counter() - started) / 1e3


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    if sys.argv[1] == "serve":
        serve()
    with socket.create_connection((sys.argv[2], int(sys.argv[3]))) as opened:
        print({"send": send, "ask": ask}[sys.argv[1]](opened))
