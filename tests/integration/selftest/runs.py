"""What the tests of the self-test share."""

import json
import subprocess

from vpclab.testing import wait_until

SELFTEST = "vpcnet.cni.selftest"


def ec2_state(lab):
    free = [subnet["AvailableIpAddressCount"] for subnet in lab.ec2.describe_subnets()["Subnets"]]
    return (
        lab.ec2.describe_network_interfaces()["NetworkInterfaces"],
        free,
        lab.ec2.describe_security_groups()["SecurityGroups"],
    )


def host_state(node):
    files = "find /etc /opt /run /tmp /usr/local /var/lib -iname '*vpcnet*' ! -name 'ansible_*' | sort"
    return node.sh(f"{files}; ip -4 -brief address; ip rule; ip -4 route show table all; nft list tables").splitlines()


def with_status(report, status):
    return [step["name"] for step in report["steps"] if step["status"] == status]


def start_until(node, action, skip, when="after", **variables):
    """Start a self-test, and return it once it is held in that call."""
    node.fault("hang", action=action, skip=skip, count=1, when=when)
    given = json.dumps({"vpcnet_selftest_report": f"{node.lab.directory}/cut.json", **variables})
    play = node.lab.popen(["ansible-playbook", SELFTEST, "--limit", node.name, "-e", given], stderr=subprocess.STDOUT)
    wait_until(lambda: any("hang" in call["faults"] for call in node.lab.call_log(node)), 120)
    return play


def kill_during(node, action, skip, when, **variables):
    """Returns once the clean-up has ended."""
    lab = node.lab
    with start_until(node, action, skip, when, **variables) as play:
        module = node.sh("pgrep --oldest python3")
        count = len(lab.call_log(node))
        node.sh(["kill", "-KILL", module])
        wait_until(lambda: len(lab.call_log(node)) > count, what="the clean-up to begin")
        lab.clear_faults()
        play.communicate()
    wait_until(lambda: not node.run("pgrep python3").stdout)
