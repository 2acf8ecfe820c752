"""Keeps the byte code that Python would otherwise compile anew in every task and every play.

That is the code of Ansible's modules, which comes in a zip file; ours, on a node without our release; and the methods
that each data class writes for itself. Python gets this file as `sitecustomize`, in the folder of the cache. On a node
that is an open folder outside its disk.
"""

import _imp
import atexit
import dataclasses
import gc
import importlib.machinery
import importlib.util
import marshal
import os
import zipimport

_FOLDER = os.open(os.path.dirname(__file__), os.O_RDONLY)
_compile = zipimport._compile_source
if __file__.startswith("/proc/self/fd/"):  # which means nothing to the task's own children
    os.set_inheritable(int(os.path.basename(os.environ.pop("PYTHONPATH"))), False)


def _open(name, flags):
    return os.open(name, flags, 0o644, dir_fd=_FOLDER)


def _compile_once(pathname, source):
    name = importlib.util.source_hash(source).hex()  # it differs with Python's version too
    try:
        with open(name, "rb", buffering=0, opener=_open) as stream:
            code = marshal.loads(stream.read())
    except FileNotFoundError:
        code = _compile(pathname, source)
        draft = f"{name}.{os.urandom(4).hex()}"
        with open(draft, "wb", opener=_open) as stream:
            marshal.dump(code, stream)
        os.replace(draft, name, src_dir_fd=_FOLDER, dst_dir_fd=_FOLDER)
    _imp._fix_co_filename(code, pathname)
    return code


zipimport._compile_source = _compile_once
importlib.machinery.SourceFileLoader.source_to_code = lambda _loader, source, path, **_: _compile_once(path, source)
dataclasses.exec = lambda source, *scopes: exec(_compile_once("<string>", source.encode()), *scopes)
# A task or a play lives for a moment and mostly imports, so it has little garbage to look for.
gc.set_threshold(200_000)
atexit.register(gc.freeze)
