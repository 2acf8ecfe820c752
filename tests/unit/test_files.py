"""A file is replaced whole, and nothing else stays behind."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.files import write_atomically


def die_while_writing(path):
    os.fsync = lambda _descriptor: os._exit(9)
    write_atomically(path, b"half")


@pytest.mark.parametrize("name", ["rescue.json", "[a]*.prom"])
def test_the_next_write_removes_what_killed_writers_left_and_nothing_else(tmp_path, name):
    folder = tmp_path / "[x]"
    theirs = {f".{name}.tmp", f".{name}.old.12345678.tmp", f".{name}.swp", ".a.prom.12345678.tmp"}
    folder.mkdir()
    for each in theirs:
        (folder / each).touch()
    for _ in range(2):
        writer = multiprocessing.get_context("fork").Process(target=die_while_writing, args=(folder / name,))
        writer.start()
        writer.join()
    assert len(os.listdir(folder)) == len(theirs) + 2

    write_atomically(folder / name, b"whole")

    assert (set(os.listdir(folder)), (folder / name).read_bytes()) == (theirs | {name}, b"whole")


def test_writers_of_one_file_all_succeed_and_a_reader_sees_one_of_them_whole(tmp_path):
    path, contents = tmp_path / "file", [bytes([number]) * 10_000 for number in range(40)]

    def write_and_read(content):
        write_atomically(path, content)
        return path.read_bytes()

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(write_and_read, contents)) <= set(contents)
    assert os.listdir(tmp_path) == ["file"]
