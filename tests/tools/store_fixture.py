"""Write a store in today's format that uses every table and every record: store_fixture.py FOLDER.

Run it once for each new format, into tests/data/store-vN. A released format's fixture never changes.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "build"))

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.model import new_link_name
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import model, steps
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import auto_policy
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store.database import Store

NOW = 1_800_000_000.0


def sample():
    web, job = model.Owner("web", "vpcnet", "eth0"), model.Owner("job", "vpcnet", "eth0")
    enis = [
        model.Eni("eni-0", "primary", "02:00:00:00:00:00", "10.0.0.4", "subnet-1", device=0, configured=True),
        model.Eni("eni-1", "pool", "02:00:00:00:00:01", "10.0.0.5", "subnet-1", device=1, configured=True),
    ]
    blocks = [model.Block(f"10.0.0.{host}/32", "eni-0", configured=True) for host in (10, 11, 12)]
    blocks += [
        model.Block("10.0.0.16/28", "eni-1", configured=True),
        model.Block("10.0.0.13/32", "eni-0", "returned", NOW),
    ]
    leases = [
        model.Lease("container", web, ("10.0.0.10",), NOW, new_link_name(web), "shop/web", 1400),
        model.Lease("container", job, ("10.0.0.11",), NOW, new_link_name(job)),
        model.Lease("named", model.Owner("dns"), ("10.0.0.17",), NOW, "lo"),
    ]
    pool = model.PoolState(
        demand=auto_policy.note_start(auto_policy.Demand(), NOW),
        waiting={"vm": model.Waiter(NOW + 30, "10.0.0.99")},
        refusals={"empty": model.Refusal("none is ready", NOW)},
    )
    calls = [
        steps.AssignIpv4("eni-0", 2),
        steps.AssignIpv6("eni-0"),
        steps.UnassignIpv4("eni-0", ("10.0.0.12/32",)),
        steps.UnassignIpv6("eni-0", ("2001:db8::/80",)),
        steps.Describe("i-1"),
        steps.DescribeSubnets("vpc-1", "us-east-1a"),
        steps.Attach("eni-1", "i-1", 0, 1),
        steps.DeleteOnTermination("eni-1", "eni-attach-1"),
        steps.SetGroups("eni-1", ("sg-1",)),
        steps.SetTimeouts("eni-1", steps.Timeouts(900)),
        steps.SetEnaExpress("eni-1", steps.EnaExpress(True)),
        steps.SetTags("eni-1", {"team": "a"}),
        steps.RemoveTags("eni-1", ("team",)),
        steps.Detach("eni-1", "eni-attach-1"),
        steps.Delete("eni-1"),
        steps.Locate("vpc-1", "10.0.0.200", "eipalloc-1"),
        steps.AssignReserved("eni-0", "10.0.0.200", reassign=True),
        steps.UnassignReserved("eni-0", "10.0.0.200"),
        steps.AssociateElasticIp("eni-0", "10.0.0.200", "eipalloc-1"),
    ]
    return model.NodeState(
        model.Identity("i-1", "m5.large", "123456789012", "us-east-1", "us-east-1a", "vpc-1", ("10.0.0.0/16",)),
        boot_id="boot-1",
        limits=steps.Limits(3, 9, (3,), True),
        mtu=9001,
        enis={eni.id: eni for eni in enis},
        blocks={block.cidr: block for block in blocks},
        leases={lease.address: lease for lease in leases},
        chosen={"10.0.0.10": NOW},
        custody={"10.0.0.200": model.Custody("unsure", "eni-0", NOW, workload="pod-1")},
        pools={"default": pool},
        subnets={"subnet-1": steps.Subnet("subnet-1", "10.0.0.0/20", 4000, {"tier": "pods"})},
        jobs=tuple(model.Job(f"job-{number}", step, NOW, NOW + 45) for number, step in enumerate(calls, 1)),
        pending_assignments=(model.PendingAssignment("eni-0", 2, False, NOW),),
        creations=(steps.Create("subnet-1", ("sg-1",), {"team": "a"}, 1, token="job-0"),),
        backoffs={"AssignPrivateIpAddresses": model.Backoff("RequestLimitExceeded", "throttled", 1, NOW + 1)},
        shortages=(model.Shortage("subnet-1", True, 1, NOW + 60),),
        calls={"AssignPrivateIpAddresses": 3},
        originals={"net/ipv4/ip_forward": "0"},
    )


def write(folder):
    store = Store(folder / "pool.db")
    store.create(sample())
    store.update(lambda pool: leasing.release(pool, model.Owner("job", "vpcnet", "eth0"), NOW + 5))
    store.close()


if __name__ == "__main__":
    write(Path(sys.argv[1]))
