"""The part of `lab run` inside the namespaces: it starts EC2, the VPC and the nodes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from . import control, controller, layout, nat64, outside
from .ec2 import Cloud
from .ec2.faults import TEST
from .ec2.wire import Ec2Error
from .fleet import Fleet
from .router import Router

# As with env and timeout, this status says that the lab failed and not the command.
LAB_FAILED = 125


def start(directory, environment, nodes, instance_type, ssh, system):
    router = Router()
    outside.start()
    cloud = Cloud()
    cloud.serve((layout.EC2_ADDRESS, 80), router.node_at)
    for address in (layout.METADATA_ADDRESS, layout.METADATA_IPV6_ADDRESS):
        cloud.serve_metadata(address=(address, 80), name_at=router.node_at)
    fleet = Fleet(directory, cloud, router, instance_type, ssh, system)
    control.serve(directory, verbs(cloud, fleet, environment))
    fleet.launch_first(nodes)


def verbs(cloud, fleet, environment):
    def info():
        return {
            "account": cloud.account,
            "region": cloud.region,
            "zone": cloud.zone,
            "vpc_id": cloud.vpc_id,
            "subnet_id": cloud.subnet_id,
            "security_group_id": cloud.security_group_id,
            "outside_address": layout.OUTSIDE_ADDRESS,
            "outside_ipv6_address": layout.OUTSIDE_IPV6_ADDRESS,
            "nodes": fleet.nodes(),
        }

    return {
        "address_behaviour": cloud.set_address_behaviour,
        "advertise": fleet.advertise,
        "calls": cloud.calls,
        "clear_faults": cloud.clear_faults,
        "create_subnet": cloud.create_subnet,
        "credentials": fleet.credentials,
        "cut_off": fleet.cut_off,
        "environment": lambda: environment,
        "fault": cloud.fault,
        "group_behaviour": fleet.set_group_behaviour,
        "info": info,
        "ipv6_behaviour": cloud.set_ipv6_behaviour,
        "launch": fleet.launch,
        "link": lambda eni, state: cloud.set_link(eni, state == "on"),
        "log": cloud.call_log,
        "nat64": nat64.start,
        "policy": fleet.policy,
        "power": fleet.power,
        "reboot": fleet.reboot,
        "reset_calls": cloud.reset_calls,
        "save_disk": fleet.save_disk,
        "send": lambda headers, body, caller=TEST: cloud.send(caller, headers, body),
        "terminate": fleet.terminate,
    }


def main(directory, options, *command):
    # The launcher ends the lab on Ctrl-C; a handler, unlike SIG_IGN, is not inherited.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    environment = controller.environment(directory)
    try:
        start(Path(directory), environment, **json.loads(options))
    except (control.LabError, Ec2Error) as error:
        print(f"lab: {error}", file=sys.stderr)
        return LAB_FAILED
    try:
        status = subprocess.call(command, env=os.environ | environment)
    except OSError as error:
        print(f"lab: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    # Nothing needs an orderly end, and collecting moto's objects takes half a second.
    os._exit(main(*sys.argv[1:]))
