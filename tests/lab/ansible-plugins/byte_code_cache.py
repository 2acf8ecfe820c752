"""Keeps the byte code of Ansible's modules, which Python otherwise compiles from a zip file twice in every task.

The lab's connection gives it to a task's Python as `sitecustomize`, in an open folder outside the node's disk.
"""

import _imp
import gc
import importlib.machinery
import importlib.util
import marshal
import os
import zipimport

_FOLDER = int(os.path.basename(os.environ.pop("PYTHONPATH")))
os.set_inheritable(_FOLDER, False)
_compile = zipimport._compile_source


def _open(name, flags):
    return os.open(name, flags, 0o644, dir_fd=_FOLDER)


def _compile_once(pathname, source):
    name = importlib.util.source_hash(source).hex()  # it differs with Python's version too
    try:
        with open(name, "rb", opener=_open) as stream:
            code = marshal.loads(stream.read())
    except FileNotFoundError:
        code = _compile(pathname, source)
        draft = f"{name}.{os.urandom(4).hex()}"
        with open(draft, "wb", opener=_open) as stream:
            marshal.dump(code, stream)
        os.replace(draft, name, src_dir_fd=_FOLDER, dst_dir_fd=_FOLDER)
    _imp._fix_co_filename(code, pathname)
    return code


def _source_to_code(loader, source, path):
    """For the code that a node without our release is sent."""
    return _compile_once(path, source)


zipimport._compile_source = _compile_once
importlib.machinery.SourceFileLoader.source_to_code = _source_to_code
# A task lives for a moment and mostly imports, so it has little garbage to look for.
gc.set_threshold(200_000)
