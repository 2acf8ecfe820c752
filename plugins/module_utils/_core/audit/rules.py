"""Every kind of finding. The names are public; docs/reference/audit-rules.md has the same table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ..ec2.public_address import ELASTIC_IP
from ..pool.model import LINK_PREFIX

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")  # the worst first
NEVER = "never"

_SITE = "Run vpcnet.cni.site."
_AGENT_OR_SITE = "A working agent repairs this within seconds. Run vpcnet.cni.site, and find out what undid it."
_RESTART = "Restart these containers."


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    title: str
    remedy: str
    # Of a symptom's subject, wanted and found. Where a rule has none, its symptoms bring their own message.
    sentence: str = "Found: {found}."
    category: Literal["drift", "coverage", "advice"] = "drift"  # coverage is what could not be seen


NOT_INSTALLED = Rule(
    "not_installed",
    "error",
    title="The node has no pool",
    sentence="This node has no pool, and does not run aws-node.",
    remedy=_SITE,
)
AGENT_DOWN = Rule(
    "agent_down",
    "error",
    title="The agent is not running",
    sentence="The unit {subject} is {found}.",
    remedy=_SITE,
)
AGENT_OUTDATED = Rule(
    "agent_outdated",
    "warning",
    title="The agent is not the controller's version",
    sentence="The agent still runs with older code, units or environment.",
    remedy=_SITE,
)
AWS_NODE_RUNNING = Rule(
    "aws_node_running",
    "error",
    title="aws-node runs beside the pool",
    sentence="aws-node is running on this node, and would lease the same addresses as the pool.",
    remedy="Take the node out of aws-node's DaemonSet, and then run vpcnet.cni.takeover.",
)
TAKEOVER_UNFINISHED = Rule(
    "takeover_unfinished",
    "warning",
    title="A takeover or a handback has not finished",
    remedy="Run that playbook again.",
)
STORE_DAMAGED = Rule(
    "store_damaged",
    "error",
    title="The store cannot be read",
    sentence="The store cannot be read: {found}.",
    remedy=_SITE,
)
SETTINGS_DRIFT = Rule(
    "settings_drift",
    "warning",
    title="A pool setting differs from the inventory",
    sentence="The pool's setting {subject} is {found} on the node, but {wanted} in the inventory.",
    remedy=_SITE,
)
POOL_OFF_TARGET = Rule(
    "pool_off_target",
    "warning",
    title="The pool is off its target and not moving",
    sentence="The pool aims at {wanted}, and is not getting there. It has {found}.",
    remedy=_SITE,
)
POOL_HINDERED = Rule(
    "pool_hindered",
    "warning",
    title="Something hinders the pool",
    sentence="The pool has a problem: {found}.",
    remedy="Mend the cause as the finding says, then run vpcnet.cni.site.",
)
STARTS_REFUSED = Rule(
    "starts_refused",
    "warning",
    title="Starts were refused in the last five minutes",
    sentence="{found}.",
    remedy="Mend the cause as the finding says.",
)
ENI_MISPLACED = Rule(
    "eni_misplaced",
    "warning",
    title="An ENI lacks the declared subnet or options",
    sentence="The ENI {subject} should have {wanted}, but has {found}.",
    remedy="Restart these containers when convenient. The pool then replaces the ENI.",
)
POOL_REMOVED = Rule(
    "pool_removed",
    "warning",
    title="A pool that is no longer declared still has containers",
    remedy="Move them to another pool, and the pool's ENIs go. Or declare the pool in vpcnet_pools again.",
)
WRONG_POOL = Rule(
    "wrong_pool",
    "error",
    title="Containers are in another pool than new ones get",
    remedy="Restart these containers. Until then they have this pool's security groups.",
)
ISOLATION_BROKEN = Rule(
    "isolation_broken",
    "error",
    title="Traffic can get round a pool's security groups",
    remedy=_AGENT_OR_SITE,
)
SERVICES_CLOSED = Rule(
    "services_closed",
    "warning",
    title="Pods of named pools cannot reach Kubernetes Services",
    sentence="No pod of a named pool reaches a Service, not even the cluster's DNS, since {found}.",
    remedy="Run kube-proxy in the mode iptables or nftables, and reboot the node.",
)
CONFLIST_DRIFT = Rule(
    "conflist_drift",
    "warning",
    title="The conflist differs from the inventory",
    remedy=_SITE,
)
CONFLIST_SHADOWED = Rule(
    "conflist_shadowed",
    "error",
    title="Another conflist wins",
    sentence="The file {found}.",
    remedy="Remove that file, or run vpcnet.cni.site with vpcnet_take_over=true.",
)
RUNTIME_DRIFT = Rule(
    "runtime_drift",
    "warning",
    title="podman, Docker or Nomad does not have the networks that it should",
    remedy=_SITE,
)
MAX_PODS_TOO_HIGH = Rule(
    "max_pods_too_high",
    "warning",
    title="kubelet admits more pods than the node has addresses",
    remedy="Lower maxPods: see `vpcnet max-pods`.",
)
PLUGIN_MISSING = Rule(
    "plugin_missing",
    "error",
    title="A plugin of the conflist is missing",
    remedy=_SITE,
)
START_FAILS = Rule(
    "start_fails",
    "error",
    title="No container can start",
    remedy="Mend the cause as the finding says.",
)
ALLOWLIST_DRIFT = Rule(
    "allowlist_drift",
    "warning",
    title="The sysctl allowlist differs from the inventory",
    remedy=_SITE,
)
SYSCTL_DRIFT = Rule(
    "sysctl_drift",
    "warning",
    title="A sysctl of the host has drifted",
    sentence="The sysctl {subject} is {found}, and should be {wanted}.",
    remedy=_SITE,
)
HOST_TUNING_DRIFT = Rule(
    "host_tuning_drift",
    "warning",
    title="A link attribute or the stored host tuning has drifted",
    sentence="The {subject} is {found}, and should be {wanted}.",
    remedy=_SITE,
)
MTU_DRIFT = Rule(
    "mtu_drift",
    "warning",
    title="An ENI has the wrong MTU",
    sentence="The MTU of {subject} is {found}, and should be {wanted}.",
    remedy=_SITE,
)
CONTAINER_MTU_DRIFT = Rule(
    "container_mtu_drift",
    "warning",
    title="Containers have another MTU than new ones get",
    remedy=_RESTART,
)
CONTAINER_DRIFT = Rule(
    "container_drift",
    "warning",
    title="Containers have other settings than new ones get",
    remedy=_RESTART,
)
IP_FAMILY_DRIFT = Rule(
    "ip_family_drift",
    "warning",
    title="Containers have other IP families than new ones get",
    remedy="Restart these containers when convenient. For a named lease, release it and lease anew.",
)
LINK_DRIFT = Rule(
    "link_drift",
    "error",
    title="A link is down, missing or wrongly addressed",
    sentence="The link {subject} is {found}, and should be {wanted}.",
    remedy=_AGENT_OR_SITE,
)
ROUTE_MISSING = Rule(
    "route_missing",
    "error",
    title="Routes are missing",
    sentence="The {wanted} is missing.",
    remedy=_AGENT_OR_SITE,
)
ROUTE_STALE = Rule(
    "route_stale",
    "warning",
    title="Routes of ours are left over",
    sentence="The {found} is left over.",
    remedy=_AGENT_OR_SITE,
)
RULE_MISSING = Rule(
    "rule_missing",
    "error",
    title="Routing rules are missing",
    sentence="The {wanted} is missing.",
    remedy=_AGENT_OR_SITE,
)
RULE_STALE = Rule(
    "rule_stale",
    "warning",
    title="Routing rules of ours are left over",
    sentence="The {found} is left over.",
    remedy=_AGENT_OR_SITE,
)
FIREWALL_DRIFT = Rule(
    "firewall_drift",
    "error",
    title="Our nftables table or a link's filter is missing or altered",
    remedy=_AGENT_OR_SITE,
)
PORT_NOT_HELD = Rule(
    "port_not_held",
    "error",
    title="A published port is not its container's alone",
    sentence="A published port of {subject} is not held for it: {found}.",
    remedy="Stop whatever else has that port, or publish another. If nothing has, run vpcnet.cni.site.",
)
FORWARD_BLOCKED = Rule(
    "forward_blocked",
    "error",
    title="A foreign FORWARD chain drops containers' traffic",
    sentence="Containers' traffic is diverted: {found}.",
    remedy=f"Accept traffic from and to the links {LINK_PREFIX}* in that chain, or remove the rule.",
)
NETWORK_MANAGER = Rule(
    "network_manager",
    "warning",
    title="A network manager will break the pool's routes or links",
    sentence="{subject} has not been told to leave the pool alone, and {found}.",
    remedy=_SITE,
)
LEASE_WITHOUT_CONTAINER = Rule(
    "lease_without_container",
    "warning",
    title="Leases have no container",
    remedy="A working agent collects them. Run vpcnet.cni.site.",
)
CONTAINER_WITHOUT_LEASE = Rule(
    "container_without_lease",
    "error",
    title="Containers have no lease",
    remedy=_AGENT_OR_SITE,
)
LEASE_ADDRESS_LOST = Rule(
    "lease_address_lost",
    "error",
    title="EC2 no longer assigns a leased address",
    remedy="Restart its owner, which then gets another address.",
)
POOL_ADDRESS_LOST = Rule(
    "pool_address_lost",
    "error",
    title="EC2 no longer assigns addresses that the pool would hand out",
    remedy=_SITE,
)
ADDRESS_UNTRACKED = Rule(
    "address_untracked",
    "warning",
    title="A pool ENI has addresses that the store does not know",
    sentence="The ENI {subject} has {found}, which the store does not know.",
    remedy=_SITE,
)
DELETE_ON_TERMINATION_MISSING = Rule(
    "delete_on_termination_missing",
    "warning",
    title="An ENI would outlive its instance",
    sentence="The ENI {subject} would be kept when its instance is terminated.",
    remedy=_SITE,
)
SECURITY_GROUP_DRIFT = Rule(
    "security_group_drift",
    "warning",
    title="An ENI has other security groups than declared",
    sentence="The ENI {subject} has the security groups {found}, and should have {wanted}.",
    remedy=_SITE,
)
TAG_DRIFT = Rule(
    "tag_drift",
    "warning",
    title="An ENI has other tags than its pool gives it",
    sentence="The ENI {subject} has {found}, and should have {wanted}.",
    remedy=_SITE,
)
RESERVED_ADDRESS_LOST = Rule(
    "reserved_address_lost",
    "error",
    title="A reserved address was taken from a running container",
    remedy="Stop that container, or release that named lease.",
)
RESERVED_ADDRESS_DUPLICATE = Rule(
    "reserved_address_duplicate",
    "error",
    title="Two nodes serve one reserved address",
    remedy="Stop the container on this node, and find out with `vpcnet doctor` why its agent has not cut it off.",
)
RESERVED_ADDRESS_MISUSED = Rule(
    "reserved_address_misused",
    "error",
    title="A reserved address is leased against its entry",
    remedy="Stop that container.",
)
OWNER_WITHOUT_ADDRESS = Rule(
    "owner_without_address",
    "error",
    title="An entry's owner runs without its reserved address",
    remedy=_RESTART,
)
RESERVED_ADDRESS_STUCK = Rule(
    "reserved_address_stuck",
    "warning",
    title="An unused reserved address cannot go back to EC2",
    remedy="Name its Elastic IP in its entry, or disassociate that.",
)
RESERVED_ADDRESS_IN_PREFIX = Rule(
    "reserved_address_in_prefix",
    "error",
    title="A prefix of the pool covers a reserved address",
    remedy=_RESTART,
)
RESERVED_ADDRESS_BLOCKED = Rule(
    "reserved_address_blocked",
    "error",
    title="A reserved address is held by something that will not give it back",
    remedy="Take it off there, or reserve another address.",
)
RESERVED_ADDRESS_UNPROTECTED = Rule(
    "reserved_address_unprotected",
    "warning",
    title="EC2 does not reserve an entry's address",
    sentence="No explicit reservation covers {found}, so EC2 may give it to anybody.",
    remedy="Reserve each with the module vpcnet.cni.address_reservation.",
)
RESERVED_ADDRESS_UNUSABLE = Rule(
    "reserved_address_unusable",
    "error",
    title="No node can have a reserved address",
    remedy="Correct the entry, or give its pool that subnet on a node in the subnet's zone.",
)
RESERVED_ENTRIES_DIFFER = Rule(
    "reserved_entries_differ",
    "warning",
    title="Nodes have different entries for one reserved address",
    sentence="The entries for {subject} differ: {found}.",
    remedy="Declare the entry once, for the whole group, and run vpcnet.cni.site.",
)
ELASTIC_IP_MISSING = Rule(
    "elastic_ip_missing",
    "error",
    title="A running container lacks its Elastic IP",
    remedy="Mend the cause as the finding says. The agent then associates it.",
)
ELASTIC_IP_ELSEWHERE = Rule(
    "elastic_ip_elsewhere",
    "error",
    title="An entry's Elastic IP is somewhere else, or does not exist",
    remedy="Disassociate it there, or correct the entry's elastic_ip.",
)
NODE_NOT_AUDITED = Rule(
    "node_not_audited",
    "warning",
    category="coverage",
    title="The node could not be audited",
    sentence="The node could not be audited: {found}.",
    remedy="Make the node reachable as root, and audit it again.",
)
CHECK_FAILED = Rule(
    "check_failed",
    "warning",
    category="coverage",
    title="A part of the node could not be audited",
    sentence="One check ({subject}) could not be made: {found}.",
    remedy="Mend that and audit again.",
)
NODE_IN_TRANSITION = Rule(
    "node_in_transition",
    "info",
    category="coverage",
    title="The instance is starting or ending",
    sentence="The node is starting or ending: {found}.",
    remedy="Nothing; audit it again once it is running.",
)
PUBLIC_ADDRESS_AT_RISK = Rule(
    "public_address_at_risk",
    "warning",
    category="advice",
    title="A stop and start would leave the node without a public address",
    sentence="A stop and start is a risk: {found}.",
    remedy=f"{ELASTIC_IP}.",
)
SUBNET_LOW = Rule(
    "subnet_low",
    "warning",
    category="advice",
    title="A subnet is running out of addresses",
    remedy="Add a subnet, or release addresses in this one.",
)
POOL_CROWDED_OUT = Rule(
    "pool_crowded_out",
    "info",
    category="advice",
    title="A pool has no place for its first ENI",
    sentence="A start in this pool would be refused, since {found}.",
    remedy="Nothing, if this node is not meant to run the pool's containers beside the others.",
)
ENI_PINNED = Rule(
    "eni_pinned",
    "info",
    category="advice",
    title="A few containers pin a nearly empty ENI",
    sentence="The ENI {subject} cannot go back to EC2, with only {found}.",
    remedy="Restart them when convenient, to free the ENI.",
)
PREFIX_PINNED = Rule(
    "prefix_pinned",
    "info",
    category="advice",
    title="A few containers pin a nearly empty prefix",
    sentence="The prefix {subject} cannot go back to EC2, with only {found}.",
    remedy="Restart them when convenient, to free the prefix.",
)
METADATA_OPEN = Rule(
    "metadata_open",
    "info",
    category="advice",
    title="Pods reach the metadata service, as under aws-node",
    sentence="Since its takeover this node has {found}, whereas a new node has {wanted}.",
    remedy="Set vpcnet_metadata_guard to true, or to false if pods rely on the node's IAM role.",
)
COOLDOWN_SHORT = Rule(
    "cooldown_short",
    "info",
    category="advice",
    title="The cooldown is below its default",
    sentence="A released address is given out again after only {found}.",
    remedy="Other nodes may still track a connection to a reused address. If that matters, set vpcnet_cooldown to 30"
    " or more; the pool then holds more addresses.",
)
NODE_DRAINED = Rule(
    "node_drained",
    "info",
    category="advice",
    title="The node is drained",
    sentence="The node is drained, so it takes no new container.",
    remedy="Run vpcnet.cni.undrain when it should take containers again.",
)
AWS_NODE_IDLE = Rule(
    "aws_node_idle",
    "info",
    category="advice",
    title="aws-node holds idle addresses",
    sentence="On this node {found}. The aim is {wanted}.",
    remedy="Lower aws-node's warm targets, or move the node to vpcnet.cni.",
)

# By name, for what comes from a node, a waiver or a report.
RULES = {each.name: each for each in globals().values() if isinstance(each, Rule)}


def reaches(severity: str, threshold: str) -> bool:
    return threshold != NEVER and SEVERITIES.index(severity) <= SEVERITIES.index(threshold)
