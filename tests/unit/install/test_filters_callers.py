"""The metadata filter, between a caller and a service on loopback."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor

from ansible_collections.vpcnet.cni.plugins.module_utils._core.install.metadata_filter import program


def test_a_caller_that_gives_up_before_the_answer_is_no_error(monkeypatch, capsys):
    monkeypatch.setattr(program, "_user_of", lambda _client, _server: 0)
    with (
        socket.create_server(("127.0.0.1", 0)) as service,
        socket.create_server(("127.0.0.1", 0)) as proxy,
        ThreadPoolExecutor() as threads,
    ):
        with socket.create_connection(proxy.getsockname()) as caller:
            caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            caller.sendall(
                f"PUT http://127.0.0.1:{service.getsockname()[1]}/latest/api/token HTTP/1.0\r\n\r\n".encode()
            )
            accepted, address = proxy.accept()
            handling = threads.submit(program._Handler, accepted, address, None)
            asked, _address = service.accept()
        with asked, accepted:
            assert asked.recv(4096).startswith(b"PUT /latest/api/token ")
            asked.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\ntoken")
            handling.result()
    assert capsys.readouterr().err == ""


def test_nor_is_one_that_gives_up_in_the_middle_of_its_request(monkeypatch, capsys):
    monkeypatch.setattr(program, "_user_of", lambda _client, _server: 0)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        with socket.create_connection(proxy.getsockname()) as caller:
            caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            caller.sendall(b"PUT http://127.0.0.1:9/latest/api/token HTTP/1.0\r\nContent-Length: 9\r\n\r\nhalf")
            accepted, address = proxy.accept()
        with accepted:
            program._Handler(accepted, address, None)
    assert capsys.readouterr().err == ""
