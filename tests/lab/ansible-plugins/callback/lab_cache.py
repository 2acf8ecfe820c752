DOCUMENTATION = """
name: lab_cache
type: aggregate
short_description: Let plays share the modules that Ansible has packed
description:
  - Ansible packs each module with all that it imports once in every run, which is a third of a short play's time.
  - If LAB_PLAY_CACHE names a folder, Ansible's own cache of those packages is kept there, apart for each version of the
    collection's code. So is the byte code of the collection's actions.
  - The play then also polls its workers less often.
"""

import hashlib
import importlib.util
import marshal
import os
from pathlib import Path

from ansible import constants
from ansible.plugins.callback import CallbackBase
from ansible.release import __version__
from ansible.utils.collection_loader._collection_finder import _AnsibleCollectionPkgLoaderBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "lab_cache"
    CALLBACK_NEEDS_ENABLED = True

    def __init__(self):
        super().__init__()
        if cache := os.environ.get("LAB_PLAY_CACHE"):
            packages = Path(cache, f"modules-{__version__}-{_digest_of_collection()}")
            packages.mkdir(exist_ok=True)
            Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache").symlink_to(packages)
            _keep_byte_code(packages)
            constants.DEFAULT_INTERNAL_POLL_INTERVAL = 0.01


def _keep_byte_code(folder):
    """Ansible's loader compiles all that an action imports from its source, in every run."""
    compile_source = _AnsibleCollectionPkgLoaderBase.get_code

    def get_code(loader, name):
        source = loader.get_source(name)
        if not source:
            return compile_source(loader, name)
        path = folder / importlib.util.source_hash(os.fsencode(loader.get_filename(name)) + source).hex()
        if not path.exists():
            draft = path.with_suffix(f".{os.urandom(4).hex()}")
            draft.write_bytes(marshal.dumps(compile_source(loader, name)))
            draft.replace(path)
        return marshal.loads(path.read_bytes())

    _AnsibleCollectionPkgLoaderBase.get_code = get_code


def _digest_of_collection():
    (root,) = importlib.import_module("ansible_collections.vpcnet.cni").__path__
    digest = hashlib.sha256()
    for path in sorted(Path(root).glob("plugins/module*/**/*.py")):
        digest.update(bytes(path) + path.read_bytes())
    return digest.hexdigest()[:16]
