"""A node's state as sets of lines, in which two nodes of one inventory should agree."""

import re

from integration.histories import disk, views
from integration.histories.aliases import Aliases

FILES, NEW_CONTAINERS = "files", "new containers"
# EC2 cannot unset these, so it describes an ENI that has gone back to them otherwise than one that never left them.
EC2_TIMEOUTS = {"TcpEstablishedTimeout": 432000, "UdpStreamTimeout": 180, "UdpTimeout": 30}

# Counters, and keys that the kernel draws.
_VOLATILE_SYSCTLS = re.compile("nf_conntrack_count|stable_secret|tcp_fastopen_key|netdev_rss_key")
# A router's default route has another metric if the kernel has heard of it before networkd did.
_DRAWN = re.compile(r"(expires|nhid) \w+|(?<=proto ra )metric \d+|^\d+:(?=\sfrom [\d.]+ fwmark 0/)")
_UNITS = """
systemctl list-unit-files --no-legend 'vpcnet*'
systemctl list-units --no-legend --plain 'vpcnet*' | cut -d' ' -f1
systemctl list-units --no-legend --plain --failed
pid=$(systemctl show --property MainPID --value vpcnet-agent)
tr '\\0' '\\n' </proc/$pid/environ | grep -Ev '^(INVOCATION_ID|JOURNAL_STREAM|\\w+_PID)=' | sed "s/^/the agent has /"
ss -Hltunp | awk "/pid=$pid,/"' {print "the agent listens on", $1, $5}'
"""
_RUNTIMES = """
docker network ls --quiet | xargs docker network inspect --format \
    'docker {{.Name}} {{.Driver}} {{.EnableIPv6}} {{json .IPAM}} {{json .Options}} {{json .Labels}}'
podman network ls --format 'podman {{.Name}} {{.Driver}}'
"""


def of(subject, step, wait, is_whole):
    """It is not whole while containers of an earlier step keep their ENIs, routes and IP families in use."""
    node, alias = subject.node, Aliases(subject)
    parts = {
        FILES: disk.facts(node, is_whole),
        "units": (" ".join(line.split()) for line in node.sh(_UNITS).splitlines()),
        "runtimes' networks": node.sh(_RUNTIMES).splitlines() if step.system == "debian13" else (),
        NEW_CONTAINERS: _containers(subject, wait),
    }
    if is_whole:
        parts |= {"kernel": _kernel(node), "ENIs": (line for eni in node.enis() for line in _eni(eni))}
    return {part: set(map(alias, lines)) for part, lines in parts.items()}


def timeouts_of(eni):
    return EC2_TIMEOUTS | eni.get("ConnectionTrackingConfiguration", {})


def ena_express_of(eni):
    """Whether it is on, and whether it is on for UDP."""
    given = eni["Attachment"].get("EnaSrdSpecification", {})
    return bool(given.get("EnaSrdEnabled")), bool(given.get("EnaSrdUdpSpecification", {}).get("EnaSrdUdpEnabled"))


def tags_of(eni):
    return {tag["Key"]: tag["Value"] for tag in eni["TagSet"]}


def _eni(eni):
    described = {
        **{key: eni[key] for key in ("SubnetId", "Description", "SourceDestCheck", "InterfaceType")},
        "groups": [group["GroupId"] for group in eni["Groups"]],
        "tags": {key: "<time>" if key == "vpcnet:created-at" else value for key, value in tags_of(eni).items()},
        "timeouts": timeouts_of(eni),
        "ENA Express": str(ena_express_of(eni)),
        "DeleteOnTermination": eni["Attachment"]["DeleteOnTermination"],
    }
    return disk.flattened(described, eni["NetworkInterfaceId"])


def _containers(subject, wait):
    chosen = subject.one_of_each_kind(subject.newcomers)
    seen = views.of(subject.node, [container for container, _eni in chosen.values()], wait)
    for (kind, (container, eni)), view in zip(chosen.items(), seen, strict=True):
        lines = [*_eni(eni), _link(view.pop("link")), *view.pop("routes"), *_sysctls(view.pop("sysctls").items())]
        lines += [*disk.flattened(view), f"has {' and '.join(container.result.addresses)} by {container.veth}"]
        yield from (f"on {kind}: {line}" for line in lines)
    yield from (f"refused: {refusal}" for refusal in subject.refusals)


def _link(link):
    return " ".join(f"{key}={link.get(key)}" for key in ("ifname", "mtu", "flags", "txqlen", "group", "qdisc"))


def _sysctls(pairs):
    return [f"{key} = {value}" for key, value in pairs if not _VOLATILE_SYSCTLS.search(key)]


def _kernel(node):
    for link in node.json("ip -json address"):
        yield _link(link)
        yield from (f"{link['ifname']} has {each['local']}/{each['prefixlen']}" for each in link["addr_info"])
    yield from _sysctls(line.split(" = ", 1) for line in node.run("sysctl net").stdout.splitlines() if " = " in line)
    for family in ("-4", "-6"):
        for line in node.sh(f"ip {family} rule; ip {family} route show table all").splitlines():
            # Many addresses get signposts among their rules, which follow from the addresses as their priorities do.
            if ":\tnot from" not in line:
                yield f"ip {family}: " + " ".join(_DRAWN.sub("", line).split())
    table = chain = ""
    for line in filter(None, map(str.strip, node.sh("nft --stateless list ruleset").splitlines())):
        if line.startswith("table "):
            table, chain = line, ""
        elif line.endswith("{"):
            chain = line
        # A comment of ours is a digest of its rule, addresses and all.
        yield f"nft {table} {chain} " + re.sub(r' comment "[0-9a-f]{12}"', "", line)
