"""Every kind of finding. The names are public; docs/reference/audit-rules.md has the same table."""

from __future__ import annotations

from dataclasses import dataclass

from ..ec2.public_address import ELASTIC_IP
from ..pool.model import LINK_PREFIX

SEVERITIES = ("error", "warning", "info")  # the worst first
NEVER = "never"

SITE = "Run vpcnet.cni.site."
_AGENT_OR_SITE = "A working agent repairs this within seconds. Run vpcnet.cni.site, and find out what undid it."
_RESTART = "Restart these containers."


@dataclass(frozen=True)
class Rule:
    severity: str
    category: str  # drift; coverage, for what could not be seen; or advice
    title: str
    remedy: str


def _drift(severity: str, title: str, remedy: str = SITE) -> Rule:
    return Rule(severity, "drift", title, remedy)


def _advice(title: str, remedy: str) -> Rule:
    return Rule("info", "advice", title, remedy)


RULES = {
    "not_installed": _drift("error", "The node has no pool"),
    "agent_down": _drift("error", "The agent is not running"),
    "agent_outdated": _drift("warning", "The agent is not the controller's version"),
    "aws_node_running": _drift("error", "aws-node runs beside the pool", "Take the node out of aws-node's DaemonSet."),
    "takeover_unfinished": _drift("warning", "A takeover or a handback has not finished", "Run that playbook again."),
    "store_damaged": _drift("error", "The store cannot be read"),
    "settings_drift": _drift("warning", "A pool setting differs from the inventory"),
    "pool_off_target": _drift("warning", "The pool is off its target and not moving"),
    "pool_hindered": _drift(
        "warning", "Something hinders the pool", "Mend the cause as the finding says, then run vpcnet.cni.site."
    ),
    "starts_refused": _drift(
        "warning", "Starts were refused in the last five minutes", "Mend the cause as the finding says."
    ),
    "eni_misplaced": _drift(
        "warning",
        "A pool ENI is in a subnet that is no longer declared",
        "Restart these containers when convenient. The pool then replaces the ENI.",
    ),
    "conflist_drift": _drift("warning", "The conflist differs from the inventory"),
    "conflist_shadowed": _drift(
        "error", "Another conflist wins", "Remove that file, or run vpcnet.cni.site with vpcnet_take_over=true."
    ),
    "runtime_drift": _drift("warning", "podman, Docker or Nomad does not have the networks that it should"),
    "max_pods_too_high": _drift(
        "warning",
        "kubelet admits more pods than the node has addresses",
        "Lower maxPods: see `vpcnet max-pods`.",
    ),
    "plugin_missing": _drift("error", "A plugin of the conflist is missing"),
    "start_fails": _drift("error", "No container can start", "Mend the cause as the finding says."),
    "allowlist_drift": _drift("warning", "The sysctl allowlist differs from the inventory"),
    "sysctl_drift": _drift("warning", "A sysctl of the host has drifted"),
    "host_tuning_drift": _drift("warning", "A link attribute or the stored host tuning has drifted"),
    "mtu_drift": _drift("warning", "An ENI has the wrong MTU"),
    "container_mtu_drift": _drift("warning", "Containers have another MTU than new ones get", _RESTART),
    "container_drift": _drift("warning", "Containers have other settings than new ones get", _RESTART),
    "ip_family_drift": _drift(
        "warning",
        "Containers have other IP families than new ones get",
        "Restart these containers when convenient. For a named lease, release it and lease anew.",
    ),
    "link_drift": _drift("error", "A link is down, missing or wrongly addressed", _AGENT_OR_SITE),
    "route_missing": _drift("error", "Routes are missing", _AGENT_OR_SITE),
    "route_stale": _drift("warning", "Routes of ours are left over", _AGENT_OR_SITE),
    "rule_missing": _drift("error", "Routing rules are missing", _AGENT_OR_SITE),
    "rule_stale": _drift("warning", "Routing rules of ours are left over", _AGENT_OR_SITE),
    "firewall_drift": _drift("error", "Our nftables table is missing or altered", _AGENT_OR_SITE),
    "forward_blocked": _drift(
        "error",
        "A foreign FORWARD chain drops containers' traffic",
        f"Accept traffic from and to the links {LINK_PREFIX}* in that chain, or remove the rule.",
    ),
    "network_manager": _drift("warning", "A network manager will break the pool's routes or links"),
    "lease_without_container": _drift(
        "warning", "Leases have no container", "A working agent collects them. Run vpcnet.cni.site."
    ),
    "container_without_lease": _drift("error", "Containers have no lease", _AGENT_OR_SITE),
    "lease_address_lost": _drift(
        "error", "EC2 no longer assigns a leased address", "Restart its owner, which then gets another address."
    ),
    "pool_address_lost": _drift("error", "EC2 no longer assigns addresses that the pool would hand out"),
    "address_untracked": _drift("warning", "A pool ENI has addresses that the store does not know"),
    "delete_on_termination_missing": _drift("warning", "An ENI would outlive its instance"),
    "security_group_drift": _drift("warning", "A pool ENI has other security groups than declared"),
    "node_not_audited": Rule(
        "warning", "coverage", "The node could not be audited", "Make the node reachable as root, and audit it again."
    ),
    "check_failed": Rule(
        "warning", "coverage", "A part of the node could not be audited", "Mend that and audit again."
    ),
    "node_in_transition": Rule(
        "info", "coverage", "The instance is starting or ending", "Nothing; audit it again once it is running."
    ),
    "public_address_at_risk": Rule(
        "warning", "advice", "A stop and start would leave the node without a public address", f"{ELASTIC_IP}."
    ),
    "subnet_low": Rule(
        "warning", "advice", "A subnet is running out of addresses", "Add a subnet, or release addresses in this one."
    ),
    "eni_pinned": _advice("A few containers pin a nearly empty ENI", "Restart them when convenient, to free the ENI."),
    "prefix_pinned": _advice(
        "A few containers pin a nearly empty prefix", "Restart them when convenient, to free the prefix."
    ),
    "cooldown_short": _advice(
        "The cooldown is below its default",
        "Other nodes may still track a connection to a reused address. If that matters, set vpcnet_cooldown to 30 or "
        "more; the pool then holds more addresses.",
    ),
    "node_drained": _advice("The node is drained", "Run vpcnet.cni.undrain when it should take containers again."),
    "aws_node_idle": _advice(
        "aws-node holds idle addresses", "Lower aws-node's warm targets, or move the node to vpcnet.cni."
    ),
}


def reaches(severity: str, threshold: str) -> bool:
    return threshold != NEVER and SEVERITIES.index(severity) <= SEVERITIES.index(threshold)
