DOCUMENTATION = """
name: lab
short_description: Run tasks on a lab node by entering its namespaces
description: Runs commands as root, with no SSH.
extends_documentation_fragment: [connection_pipelining]
options:
  node:
    description: The node's name.
    vars: [{name: inventory_hostname}, {name: lab_node}]
  remote_user:
    description: Always root. It lets Ansible skip becoming the user that it already is.
    default: root
"""

import os
import subprocess
from pathlib import Path

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.connection import ConnectionBase

ENTER = Path(__file__).resolve().parents[2] / "libexec" / "enter"


class Connection(ConnectionBase):
    transport = "lab"
    has_pipelining = True

    def _connect(self):
        self._connected = True
        return self

    def exec_command(self, cmd, in_data=None, sudoable=True):
        super().exec_command(cmd, in_data=in_data, sudoable=sudoable)
        if in_data and (cache := os.environ.get("LAB_PLAY_CACHE")):
            folder = os.open(cache, os.O_RDONLY)
            try:
                shell = ["env", f"PYTHONPATH=/proc/self/fd/{folder}", "/bin/sh"]
                done = self._run([*shell, "-c", cmd], in_data, pass_fds=[folder])
            finally:
                os.close(folder)
        else:
            done = self._run(["/bin/sh", "-c", cmd], in_data)
        return done.returncode, done.stdout, done.stderr

    def put_file(self, in_path, out_path):
        super().put_file(in_path, out_path)
        self._transfer(["dd", "status=none", "bs=1M", f"of={out_path}"], Path(in_path).read_bytes())

    def fetch_file(self, in_path, out_path):
        super().fetch_file(in_path, out_path)
        Path(out_path).write_bytes(self._transfer(["cat", "--", in_path]))

    def close(self):
        self._connected = False

    def _run(self, command, data, **options):
        node = self.get_option("node")
        command = ["setpriv", "--pdeathsig", "KILL", ENTER, node, *command]
        done = subprocess.run(command, input=data or b"", capture_output=True, check=False, **options)
        if done.returncode and not Path("/run/lab/nodes", node).exists():
            raise AnsibleConnectionFailure(f"{node} is not running")
        return done

    def _transfer(self, command, data=None):
        done = self._run(command, data)
        if done.returncode:
            raise AnsibleError(f"cannot transfer a file: {done.stderr.decode(errors='replace')}")
        return done.stdout
