"""An operator's firewall. It forwards only for bridges, and closes one port to everybody."""

from integration.differential.runtimes import BRIDGE_LINKS

BLOCKED_PORT = 82
SAVED = "/root/ruleset"

_FOR_BRIDGES = "".join(f'{side} "{name}*" accept; ' for name in BRIDGE_LINKS for side in ("iifname", "oifname"))
_BLOCK = f"meta l4proto {{ tcp, udp }} th dport {BLOCKED_PORT} drop;"
_NFTABLES = f"""
table inet filter {{
    chain input {{ type filter hook input priority filter; {_BLOCK} }}
    chain forward {{
        type filter hook forward priority filter; policy drop; ct state established,related accept; {_BLOCK}
        {_FOR_BRIDGES}
    }}
}}
"""
_UNIT = """
[Unit]
DefaultDependencies=no
Before=network-pre.target sysinit.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -ec "{}"
"""
LOCKDOWN = (
    f"table inet lockdown {{ chain forward {{ type filter hook forward priority 5; policy drop; {_FOR_BRIDGES}}}; }}"
)

# nft cannot load all that it lists of iptables' tables, so each program saves its own.
SAVE = f"""
iptables-save >{SAVED}.v4 && ip6tables-save >{SAVED}.v6 && echo 'flush ruleset' >{SAVED}.nft
nft list tables | grep -Ev '^table ip6? (filter|nat|mangle|raw)$' | while read -r table; do
    nft list $table >>{SAVED}.nft || exit
done
"""
RESTORE = f"nft -f {SAVED}.nft && iptables-restore {SAVED}.v4 && ip6tables-restore {SAVED}.v6"


def files(scenario, admin_chain):
    """`firewall.service` loads it at boot. Without a firewall it only flushes, as Debian's nftables.conf does."""
    if scenario.firewall == "iptables":
        load, rules = (
            "iptables-restore /etc/firewall; ip6tables-restore /etc/firewall",
            _iptables(scenario, admin_chain),
        )
    else:
        load, rules = "nft -f /etc/firewall", "flush ruleset\n" + _NFTABLES * (scenario.firewall == "nftables")
    return {
        "/etc/firewall": rules,
        "/etc/systemd/system/firewall.service": _UNIT.format(load),
        "/etc/systemd/system/sysinit.target.d/firewall.conf": "[Unit]\nWants=firewall.service\n",
    }


def _iptables(scenario, admin_chain):
    """A runtime that puts its rules first has a chain for the operator's. Docker opens its bridges by itself."""
    admin = [admin_chain] if admin_chain else []
    lines = ["*filter", ":FORWARD DROP [0:0]", *(f":{chain} - [0:0]" for chain in admin)]
    for chain in ("INPUT", "FORWARD", *admin):
        lines += [f"-A {chain} -p {protocol} --dport {BLOCKED_PORT} -j DROP" for protocol in ("tcp", "udp")]
    if scenario.runtime != "docker":
        lines += [f"-A FORWARD {side} {name}+ -j ACCEPT" for name in BRIDGE_LINKS for side in ("-i", "-o")]
    return "\n".join([*lines, "COMMIT", ""])
