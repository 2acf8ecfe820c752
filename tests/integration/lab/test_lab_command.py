"""`lab run` as people use it, and the seal around it."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from vpclab import layout
from vpclab.testing import wait_until

pytestmark = pytest.mark.extended

LAB_COMMAND = layout.LAB / "lab"


def link_names():
    return [link["ifname"] for link in json.loads(subprocess.check_output(["ip", "-json", "link"]))]


def processes_in(namespace):
    found = []
    for link in Path("/proc").glob("[0-9]*/ns/pid"):
        try:
            found += [link] * (os.readlink(link) == namespace)
        except OSError:
            continue
    return found


def test_the_command_runs_in_the_callers_directory_with_its_streams_and_status(tmp_path):
    script = """
        cat note
        ansible vpcnet --list-hosts </dev/null | tail -n +2 | xargs
        echo "${AWS_PROFILE-none} $AWS_ENDPOINT_URL"
        ip -o link | cut -d' ' -f2 | cut -d@ -f1 | xargs
        lab exec node2 sh -c 'cat; echo problem >&2; exit 7'
    """
    (tmp_path / "note").write_text("visible\n")
    done = subprocess.run(
        [LAB_COMMAND, "run", "--", "sh", "-c", script],
        cwd=tmp_path,
        env={**os.environ, "AWS_PROFILE": "production"},
        input="typed\n",
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == [
        "visible",
        "node1 node2",
        f"none http://{layout.EC2_ADDRESS}",
        "lo: outside port1 port2",
        "typed",
    ]
    assert (done.returncode, done.stderr.splitlines()[-1]) == (7, "problem")


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["run", "--instance-type", "m5.huge", "--", "true"], 125, "m5.huge does not exist"),
        (["run"], 2, "needs a command"),
        (["calls"], 1, "only inside a lab"),
    ],
)
def test_misuse_gets_a_plain_message(arguments, status, complaint):
    done = subprocess.run([LAB_COMMAND, *arguments], capture_output=True, text=True)
    assert done.returncode == status
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("kill", "number"), [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGKILL), (os.kill, signal.SIGTERM)]
)
def test_a_killed_lab_leaves_nothing_and_disturbs_no_other(lab, kill, number):
    script = "echo $LAB_DIR; readlink /proc/self/ns/pid; exec sleep 600"
    command = [LAB_COMMAND, "run", "--nodes", "1", "--", "sh", "-c", script]
    links = link_names()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        directory, namespace = Path(process.stdout.readline().strip()), process.stdout.readline().strip()
        cgroup = Path((directory / "cgroup").read_text())
        assert (cgroup / "node1" / "init.scope").is_dir()
        assert processes_in(namespace)
        assert link_names() == links
        assert str(directory) not in Path("/proc/mounts").read_text()
        kill(process.pid, number)
    wait_until(lambda: not (directory.exists() or cgroup.exists() or processes_in(namespace)))
    assert lab.ping(lab.outside_address)


def test_a_sealed_test_has_a_network_and_a_run_directory_of_its_own(sealed):
    assert link_names() == os.listdir("/sys/class/net") == ["lo"]
    assert set(os.listdir("/run")) <= {"mount"}
    assert not os.access("/proc/sys/vm/swappiness", os.W_OK)
    subprocess.run(["ip", "netns", "add", "inner"], check=True)


def test_the_seal_ends_with_its_test():
    assert not Path("/run/netns/inner").exists()
    assert os.readlink("/proc/thread-self/ns/net") == os.readlink(f"/proc/{os.getppid()}/ns/net")
