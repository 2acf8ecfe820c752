"""Run one of the collection's modules with no playbook, which takes a fifth of the time.

Its action plugin runs in this process, and the module on the node, as under Ansible. What is left out is Ansible's own
part: loading a play, templating, and packing the launcher. The node reads that from the checkout instead.
"""

import importlib
import json
import os
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import ansible
from ansible.errors import AnsibleActionFail
from botocore.config import Config

from .. import layout
from .shell import CommandError

_PLUGINS = "ansible_collections.vpcnet.cni.plugins"
# The node gets to import Ansible's module_utils and our plugins, and none of the controller's libraries.
_ON_THE_NODE = """
import runpy, sys, types
for name, descriptor in zip(("ansible", "plugins"), sys.argv[1:]):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [f"/proc/self/fd/{descriptor}"]
    sys.modules[name].__file__ = f"/proc/self/fd/{descriptor}/__init__.py"
from ansible.module_utils import basic
basic._ANSIBLE_ARGS, basic._ANSIBLE_PROFILE = sys.stdin.buffer.read(), "legacy"
runpy.run_module("plugins.modules._launch", run_name="__main__")
"""
_one_at_a_time = threading.Lock()  # since the way to EC2 is set for the whole process


def call(node, name, arguments, *, check, diff):
    """Returns the module's result, always with `changed`, `failed` and `warnings`."""
    action_class = importlib.import_module(f"{_PLUGINS}.action.{name}").ActionModule
    client_class = importlib.import_module(f"{_PLUGINS}.module_utils._core.ec2.client").Client

    class Direct(action_class):
        _load_name = name

        def _execute_module(self, _launcher, given, **_options):
            return _on_the_node(node, {**given, "_ansible_check_mode": check, "_ansible_diff": diff})

    def as_the_controller(client, _action):
        return node.lab.client("controller", client._service, config=Config(retries={"total_max_attempts": 1}))

    task = SimpleNamespace(args=dict(arguments), action=name, async_val=0, check_mode=check, get_path=str)
    connection = SimpleNamespace(transport="lab", _shell=SimpleNamespace(tmpdir=None))
    templar = SimpleNamespace(template=lambda value: value)
    variables = {
        "inventory_hostname": node.name,
        "instance_id": node.instance_id,
        "placement": {"region": node.lab.region, "availability_zone": node.availability_zone},
    }
    with _one_at_a_time, mock.patch.object(client_class, "_new_client", as_the_controller):
        try:
            result = Direct(task, connection, None, None, templar, None).run(task_vars=variables)
        except AnsibleActionFail as error:
            result = {"failed": True, "msg": str(error)}
    return {"changed": False, "failed": False, "warnings": [], **result}


def _on_the_node(node, arguments):
    folders = [os.open(folder, os.O_RDONLY) for folder in (Path(ansible.__file__).parent, layout.CHECKOUT / "plugins")]
    command, environment = ["python3", "-B", "-c", _ON_THE_NODE, *folders], {}
    if cache := os.environ.get("LAB_PLAY_CACHE"):
        folders.append(os.open(cache, os.O_RDONLY))
        environment["PYTHONPATH"] = f"/proc/self/fd/{folders[-1]}"
    try:
        done = node.run(
            command, input=json.dumps({"ANSIBLE_MODULE_ARGS": arguments}), env=environment, pass_fds=folders
        )
    finally:
        for descriptor in folders:
            os.close(descriptor)
    if not done.stdout:
        raise CommandError(node.name, "the module", done)
    result = json.loads(done.stdout)
    return {**result, "warnings": [warning["event"]["msg"] for warning in result.get("warnings", ())]}
