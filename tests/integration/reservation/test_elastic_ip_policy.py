from tools import iam

from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2.calls import tag_list
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import tags


def test_a_node_may_associate_only_tagged_elastic_ips_with_enis_that_its_pool_may_fill(cloud, client):
    enis = {
        "primary": {tags.PRIMARY: "true"},
        "its pool's": tags.ownership("pool", "web", "i-0node", 0),
        "another pool's": tags.ownership("pool", "web", "i-0other", 0),
        "an operator's": tags.ownership("operator", "web", "i-0node", 0),
        "anybody's": {"Name": "db"},
    }
    policy, allowed = iam.statements("elastic-ip"), set()
    for kind, marks in enis.items():
        tagging = [{"ResourceType": "network-interface", "Tags": tag_list(marks)}]
        for value in ("true", "false", None):
            made = cloud.ec2.create_network_interface(SubnetId=cloud.subnet_id, TagSpecifications=tagging)
            eni = {key: made["NetworkInterface"][key] for key in ("NetworkInterfaceId", "PrivateIpAddress")}
            elastic = cloud.allocate_elastic_ip(value and {"vpcnet:elastic-ip": value})
            client.call("AssociateAddress", AllocationId=elastic.allocation_id, AllowReassociation=False, **eni)
            if iam.allows(policy, cloud.call_log()[-1], "i-0node"):
                allowed.add((kind, value))
    assert allowed == {("primary", "true"), ("its pool's", "true")}
    client.call("DescribeAddresses")
    assert iam.allows(policy, cloud.call_log()[-1], "i-0node")
    assert iam.needless(policy, cloud.call_log(), "i-0node") == []
