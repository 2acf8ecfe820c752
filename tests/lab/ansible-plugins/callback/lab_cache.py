DOCUMENTATION = """
name: lab_cache
type: aggregate
short_description: Let plays share the modules that Ansible has packed
description:
  - Ansible packs each module with all that it imports once in every run, which is a third of a short play's time.
  - If LAB_PLAY_CACHE names a folder, Ansible's own cache of those packages is kept there, apart for each version of the
    collection's code. The play then also collects garbage and polls its workers less often.
"""

import gc
import hashlib
import importlib
import os
from pathlib import Path

from ansible import constants
from ansible.plugins.callback import CallbackBase
from ansible.release import __version__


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
            gc.set_threshold(200_000)
            constants.DEFAULT_INTERNAL_POLL_INTERVAL = 0.01


def _digest_of_collection():
    (root,) = importlib.import_module("ansible_collections.vpcnet.cni").__path__
    digest = hashlib.sha256()
    for path in sorted(Path(root).glob("plugins/module*/**/*.py")):
        digest.update(bytes(path) + path.read_bytes())
    return digest.hexdigest()[:16]
