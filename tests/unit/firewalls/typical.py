"""Firewalls as their programs leave them, cut down to the chains that a forwarded packet can meet."""

from unit.firewalls.fake_nftables import (
    ACCEPT,
    CT_STATE,
    DROP,
    IIFNAME,
    REJECT,
    Nftables,
    field,
    goto,
    jump,
    match,
)

DOCKER = """
*filter
:FORWARD DROP [0:0]
:DOCKER - [0:0]
:DOCKER-ISOLATION-STAGE-1 - [0:0]
:DOCKER-ISOLATION-STAGE-2 - [0:0]
:DOCKER-USER - [0:0]
-A FORWARD -j DOCKER-USER
-A FORWARD -j DOCKER-ISOLATION-STAGE-1
-A FORWARD -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A FORWARD -o docker0 -j DOCKER
-A FORWARD -i docker0 ! -o docker0 -j ACCEPT
-A FORWARD -i docker0 -o docker0 -j ACCEPT
-A DOCKER-ISOLATION-STAGE-1 -i docker0 ! -o docker0 -j DOCKER-ISOLATION-STAGE-2
-A DOCKER-ISOLATION-STAGE-1 -j RETURN
-A DOCKER-ISOLATION-STAGE-2 -o docker0 -j DROP
-A DOCKER-ISOLATION-STAGE-2 -j RETURN
-A DOCKER-USER -j RETURN
COMMIT
"""

# From version 28 on, FORWARD only jumps, and DOCKER-USER is empty.
DOCKER_28 = """
*filter
:FORWARD DROP [0:0]
:DOCKER - [0:0]
:DOCKER-BRIDGE - [0:0]
:DOCKER-CT - [0:0]
:DOCKER-FORWARD - [0:0]
:DOCKER-USER - [0:0]
-A FORWARD -j DOCKER-USER
-A FORWARD -j DOCKER-FORWARD
-A DOCKER ! -i docker0 -o docker0 -j DROP
-A DOCKER-BRIDGE -o docker0 -j DOCKER
-A DOCKER-CT -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A DOCKER-FORWARD -j DOCKER-CT
-A DOCKER-FORWARD -j DOCKER-BRIDGE
-A DOCKER-FORWARD -i docker0 -j ACCEPT
COMMIT
"""

UFW = """
*filter
:FORWARD DROP [0:0]
:ufw-after-forward - [0:0]
:ufw-after-logging-forward - [0:0]
:ufw-before-forward - [0:0]
:ufw-before-logging-forward - [0:0]
:ufw-reject-forward - [0:0]
:ufw-skip-to-policy-forward - [0:0]
:ufw-track-forward - [0:0]
:ufw-user-forward - [0:0]
-A FORWARD -j ufw-before-logging-forward
-A FORWARD -j ufw-before-forward
-A FORWARD -j ufw-after-forward
-A FORWARD -j ufw-after-logging-forward
-A FORWARD -j ufw-reject-forward
-A FORWARD -j ufw-track-forward
-A ufw-after-logging-forward -m limit --limit 3/min --limit-burst 10 -j LOG --log-prefix "[UFW BLOCK] "
-A ufw-before-forward -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A ufw-before-forward -p icmp -m icmp --icmp-type 8 -j ACCEPT
-A ufw-before-forward -j ufw-user-forward
-A ufw-skip-to-policy-forward -j DROP
COMMIT
"""

ESTABLISHED = [match(CT_STATE, ["established", "related"], "in"), ACCEPT]
NO_MAIL = [match(field("tcp", "dport"), 25), DROP]


def drop_policy(**more):
    return Nftables({"forward": [ESTABLISHED, NO_MAIL]}, "drop", **more)


def firewalld(zone_of_our_links="", policies=()):
    """With its nftables back end. Each of the `policies` accepts everything."""
    zones = {"filter_FWD_public": [[jump("filter_FORWARD_POLICIES")], [REJECT]]}
    bindings = [[match(IIFNAME, "eth0"), goto("filter_FWD_public")], [goto("filter_FWD_public")]]
    if zone_of_our_links:
        zones[f"filter_FWD_{zone_of_our_links}"] = zones["filter_FWD_public"]
        bindings.insert(0, [match(IIFNAME, "vpcn-*"), goto(f"filter_FWD_{zone_of_our_links}")])
    of_policies = {f"filter_FWD_policy_{policy}": [[ACCEPT]] for policy in policies}
    chains = {
        "filter_FORWARD": [
            ESTABLISHED,
            [match({"ct": {"key": "status"}}, "dnat", "in"), ACCEPT],
            [match(IIFNAME, "lo"), ACCEPT],
            [match(CT_STATE, "invalid", "in"), DROP],
            [jump("filter_FORWARD_ZONES")],
            [REJECT],
        ],
        "filter_FORWARD_ZONES": bindings,
        "filter_FORWARD_POLICIES": [[jump(chain)] for chain in of_policies],
        **zones,
        **of_policies,
    }
    return Nftables(chains, name="inet firewalld")
