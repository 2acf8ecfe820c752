"""Named pools. Between the two values, one is taken out, one comes, and one changes in every way."""

from integration.histories import views
from integration.histories.state import tags_of
from integration.histories.steps import HOME_SUBNET
from integration.histories.subject import named_pool_of
from integration.histories.table import variable

_WITH_TARGETS = {
    "front": {"warm_ip_target": 2},
    "payments": {
        "security_groups": ["<group db>"],
        "subnets": ["<subnet east>"],
        "namespaces": ["pay"],
        "tags": {"cost": "payments"},
        "warm_ip_target": 2,
    },
}
_SELF_SIZED = {
    "back": {"security_groups": ["<group db>"], "tuning": {"txqlen": 777}},
    "payments": {"security_groups": ["<group web>"], "mode": "prefix"},
}


@variable(
    "pools",
    _WITH_TARGETS,
    _SELF_SIZED,
    needs=lambda step: step["pools"] == _WITH_TARGETS or step["refill"] != "controller",
)
def _(scene, value):
    subject, pools = scene.subject, value or {}
    members = [subject.members[name] for name in pools]
    seen = views.of(scene.node, members)
    for (name, pool), eni, view in zip(pools.items(), subject.enis_of(members), seen, strict=True):
        assert named_pool_of(eni) == name and tags_of(eni).get("cost") == pool.get("tags", {}).get("cost")
        groups = pool.get("security_groups") or subject.resolve(scene.step.outside.groups)
        assert {group["GroupId"] for group in eni["Groups"]} == set(groups)
        assert [eni["SubnetId"]] == pool.get("subnets", subject.resolve([HOME_SUBNET]))
        assert (view["link"]["txqlen"] == 777) == ("tuning" in pool)
        assert view["seen outside as"] != scene.node.address
        if scene.step.has_ipv4 and not scene.step.has_residents:
            sizes = {block.num_addresses for block in subject.blocks_of(eni) if block.version == 4}
            assert sizes == {16 if pool.get("mode") == "prefix" else 1}
    if not scene.step.has_residents:
        assert {named_pool_of(eni) for eni in subject.further_enis()} - {None} == set(pools)
