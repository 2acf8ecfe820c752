"""aws-node sends a pod's packets by the primary ENI if their connection has the bit 0x80."""

import re
import socket
import subprocess
from pathlib import Path

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath import marks
from ansible_collections.vpcnet.cni.plugins.module_utils._core.takeover import their_marks

KUBE_PROXYS = 0x4000
# A connection to port N gets the number N.
NUMBERS = range(marks.NODES_WAY, marks.PRIMARY_ENI + 1)
TABLE = f"""
table ip vpcnet {{
    chain arriving {{
        ct mark set udp dport map {{ {", ".join(f"{each}: {KUBE_PROXYS | marks.in_bits(each)}" for each in NUMBERS)} }}
    }}
    chain steer {{ type filter hook output priority 0; ct state new jump arriving; }}
}}
"""


def send(target, port):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"x", (target, port))


def marks_by_port(target):
    listing = Path("/proc/thread-self/net/nf_conntrack").read_text()
    return {int(port): int(mark) for port, mark in re.findall(rf"dst={target} \S+ dport=(\d+) .* mark=(\d+)", listing)}


def test_only_connections_by_the_primary_eni_have_its_bit_afterwards_and_other_peoples_bits_stay(sealed):
    subprocess.run(["nft", "--file", "-"], input=TABLE, text=True, check=True)
    ports = [number for number in NUMBERS if number != marks.ASKING]
    for port in ports:
        send("127.0.0.2", port)

    their_marks.restore()
    send("127.0.0.3", 3)

    found = marks_by_port("127.0.0.2")
    assert {port for port in ports if found[port] & 0x80} == {marks.NODES_WAY, marks.PRIMARY_ENI}
    assert {mark & ~marks.MASK for mark in found.values()} == {KUBE_PROXYS}
    assert marks_by_port("127.0.0.3") == {3: 0}


def test_a_second_run_finds_the_table_gone_and_still_changes_the_marks(sealed):
    subprocess.run(["nft", "--file", "-"], input=TABLE.replace("vpcnet", "other"), text=True, check=True)
    send("127.0.0.2", 3)

    their_marks.restore()

    assert marks_by_port("127.0.0.2") == {3: KUBE_PROXYS}


def test_the_marking_stops_where_the_hosts_nft_crashes(sealed, break_nft):
    subprocess.run(["nft", "--file", "-"], input=TABLE, text=True, check=True)
    break_nft()

    their_marks.restore()
    send("127.0.0.2", 3)

    assert marks_by_port("127.0.0.2") == {3: 0}
