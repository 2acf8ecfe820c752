import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.capacity import projection
from ansible_collections.vpcnet.cni.plugins.module_utils._core.capacity.projection import (
    Allocation,
    EniBlocks,
    FreeSpace,
    Node,
    Projection,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.capacity.subnet_map import draw
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2.subnet_reads import (
    Reservation,
    SubnetDetails,
    SubnetEni,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import DescribedEni, Limits

M5_LARGE = Limits(3, 9, (3,), True)


def subnet_eni(address, *cidrs, service="", **details):
    return SubnetEni(DescribedEni("eni-1", "", address, "subnet-a", cidrs, **details), service)


def node(*enis, containers=0, limits=M5_LARGE, **options):
    return Node(settings.parse(options), limits, enis or (EniBlocks("primary", "subnet-a"),), containers)


def test_the_first_and_last_cell_of_an_empty_subnet_are_never_free():
    drawn = draw(SubnetDetails("subnet-a", "10.0.0.0/26", 59))
    assert [cell.state for cell in drawn.cells] == ["reserved", "free", "free", "reserved"]
    assert (drawn.free_addresses, drawn.free_prefixes, drawn.unexplained) == (59, 2, 0)


def test_one_address_in_each_cell_leaves_many_addresses_and_no_prefix():
    enis = tuple(subnet_eni(f"10.40.8.{start + 5}") for start in range(0, 256, 16))
    drawn = draw(SubnetDetails("subnet-a", "10.40.8.0/24", 235, enis=enis))
    assert (drawn.free_addresses, drawn.free_prefixes) == (235, 0)
    assert {(cell.state, cell.used) for cell in drawn.cells} == {("partly_used", 1)}


def test_a_prefix_reservation_gives_only_prefixes_and_an_explicit_one_nothing():
    reservations = (Reservation("10.0.0.32/27", "prefix"), Reservation("10.0.0.64/30", "explicit"))
    details = SubnetDetails(
        "subnet-a", "10.0.0.0/25", 90, enis=(subnet_eni("10.0.0.4", "10.0.0.32/28"),), reservations=reservations
    )
    drawn = draw(details)
    states = ["partly_used", "free", "prefix", "free", "reserved", "free", "free", "reserved"]
    assert [cell.state for cell in drawn.cells] == states
    assert (drawn.free_addresses, drawn.free_prefixes, drawn.unexplained) == (86, 4, 0)


def test_addresses_on_enis_that_cannot_be_seen_are_not_free():
    drawn = draw(SubnetDetails("subnet-a", "10.0.0.0/24", 20))
    assert (drawn.free_addresses, drawn.free_prefixes, drawn.unexplained) == (20, 1, 231)


def test_consumers_are_told_apart_and_the_largest_comes_first():
    enis = (
        subnet_eni("10.0.0.4", "10.0.0.5/32", state="attached", instance_id="i-1"),
        subnet_eni("10.0.0.6", "10.0.0.16/28", tags={"vpcnet:owner": "pool", "vpcnet:fleet": "web"}),
        subnet_eni("10.0.0.7", service="nat_gateway", state="attached"),
        subnet_eni(
            "10.0.0.8", tags={"node.k8s.amazonaws.com/instance_id": "i-2", "cluster.k8s.amazonaws.com/name": "k"}
        ),
    )
    found = draw(SubnetDetails("subnet-a", "10.0.0.0/24", 230, enis=enis)).consumers
    assert [(each.kind, each.name, each.addresses, each.unattached_enis) for each in found] == [
        ("pool", "web", 17, 1),
        ("instance", "", 2, 0),
        ("aws_node", "k", 1, 1),
        ("service", "nat_gateway", 1, 0),
    ]


@pytest.mark.parametrize(
    ("planned", "allocation"),
    [
        (node(minimum_ip_target=27), Allocation(2, 27)),
        (node(minimum_ip_target=99), Allocation(2, 27)),
        (node(warm_ip_target=2, containers=10), Allocation(1, 12)),
        (node(warm_eni_target=1, containers=1), Allocation(1, 18)),
        (node(mode="prefix", warm_prefix_target=1, containers=17), Allocation(0, 0, 3)),
        (
            node(EniBlocks("primary", "subnet-a", 9), EniBlocks("pool", "subnet-a", 4), minimum_ip_target=20),
            Allocation(1, 7),
        ),
        (
            node(EniBlocks("primary", "subnet-a", 9), EniBlocks("foreign", "subnet-b"), minimum_ip_target=27),
            Allocation(1, 9),
        ),
        (node(EniBlocks("primary", "subnet-a", 9), minimum_ip_target=5), Allocation()),
    ],
)
def test_a_node_takes_what_its_targets_ask_beyond_what_it_holds(planned, allocation):
    assert Projection().addresses_needed(planned) == allocation


def test_nodes_spill_into_a_tagged_subnet_of_their_own_zone_only():
    surveys = [
        SubnetDetails("subnet-a", "10.0.0.0/28", 11, zone="a"),
        SubnetDetails("subnet-b", "10.0.1.0/27", 27, zone="a", tags={"pods": "yes"}),
        SubnetDetails("subnet-c", "10.0.2.0/24", 251, zone="b", tags={"pods": "yes"}),
    ]
    planned = node(minimum_ip_target=8, use_primary_eni=False, subnets=[{"pods": "yes"}])
    assert projection.count_launches(Projection(map(FreeSpace.of, surveys)), [[planned]]) == {"subnet-a": 3}


def test_scattered_addresses_cost_prefixes_unless_a_reservation_shelters_them():
    planned = node(mode="prefix", warm_prefix_target=1)

    def launches(details, scatter):
        return projection.count_launches(Projection([FreeSpace.of(details)], scatter=scatter), [[planned]])["subnet-a"]

    bare = SubnetDetails("subnet-a", "10.0.0.0/24", 251)
    reserved_whole = SubnetDetails(
        "subnet-a",
        "10.0.0.0/24",
        123,
        reservations=(Reservation("10.0.0.64/26", "prefix"), Reservation("10.0.0.128/26", "prefix")),
    )
    assert (launches(bare, False), launches(bare, True), launches(reserved_whole, True)) == (14, 7, 8)


@pytest.mark.parametrize("options", [{"minimum_ip_target": 20}, {"warm_eni_target": 1}, {}])
@pytest.mark.parametrize("limits", [Limits(2, 1, (2,), True), M5_LARGE, Limits(15, 49, (15,), True)])
def test_what_surely_fits_by_the_counts_fits_on_any_type(options, limits):
    def space(free):
        return [FreeSpace(SubnetDetails("subnet-a", "10.0.0.0/22", free), free)]

    widest = node(limits=projection.WIDEST, **options)
    demands = [(widest, projection.upper_bound(widest))] * 3
    least = next(free for free in range(0, 1000, 6) if projection.surely_fit(Projection(space(free)), demands))
    projected = Projection(space(least))
    assert least > 0
    assert [projected.fill(node(limits=limits, **options)) for _want in demands] == [0, 0, 0]
