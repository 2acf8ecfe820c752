"""A stand-in for aws-node on a lab node. This part makes its EC2 calls; the node has its daemon and its plugin."""

import json
import secrets

from .shell import wait_until

NETWORK = "aws-cni"
CHECKPOINT = "/var/run/aws-node/ipam.json"
CONFLIST = "/etc/cni/net.d/10-aws.conflist"
INSTANCE_TAG, NO_MANAGE = "node.k8s.amazonaws.com/instance_id", "node.k8s.amazonaws.com/no_manage"
_PROGRAMS = "/usr/local/libexec/lab/aws-node"
_SETTINGS = "/run/lab-aws-node.json"
_CHAINED = [
    {"name": "egress-cni", "type": "egress-cni", "enabled": "false"},
    {"type": "portmap", "capabilities": {"portMappings": True}, "snat": True},
]


def tags_of(eni):
    return {tag["Key"]: tag["Value"] for tag in eni["TagSet"]}


class AwsNode:
    """It fills `enis` ENIs, with all the addresses of an m5.large or with one prefix each, and starts.

    With no ENI to fill, it makes do with the addresses that the node has.
    `env` has aws-node's variables. `eni_config` turns custom networking on, with a `subnet` and perhaps `groups`.
    """

    def __init__(self, node, *, prefixes=False, legacy=False, enis=2, env=None, eni_config=None):
        self.node, self._legacy, self.env = node, legacy, dict(env or {})
        self._eni_config = eni_config or {}
        self.env["ENABLE_PREFIX_DELEGATION"] = json.dumps(prefixes)
        self.env["AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"] = json.dumps(bool(eni_config))
        node.sh(
            f"""
            mkdir -p /opt/cni/bin && cd /opt/cni/bin && cp -sn /usr/lib/cni/portmap /usr/lib/cni/loopback .
            cp {_PROGRAMS}/aws-cni . && cp aws-cni egress-cni && sysctl -qw net.ipv4.ip_forward=1
            """
        )
        if legacy:
            node.sh("update-alternatives --set iptables /usr/sbin/iptables-legacy")
        blocks = {"Ipv4PrefixCount": 1} if prefixes else {"SecondaryPrivateIpAddressCount": 9}
        if enis and not eni_config:
            node.lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=node.eni_id, **blocks)
        for device in range(1, enis):
            self.attach(device, Description=f"aws-K8S-{node.instance_id}", **blocks)
        self.start()

    def attach(self, device, **options):
        node, ec2 = self.node, self.node.lab.ec2
        groups = self._eni_config.get("groups") or [group["GroupId"] for group in node.enis()[0]["Groups"]]
        options = {"SubnetId": self._eni_config.get("subnet", node.subnet_id), "Groups": groups, **options}
        eni = ec2.create_network_interface(**options)["NetworkInterface"]
        named = {"NetworkInterfaceId": eni["NetworkInterfaceId"]}
        attachment = ec2.attach_network_interface(**named, InstanceId=node.instance_id, DeviceIndex=device)
        lasting = {"AttachmentId": attachment["AttachmentId"], "DeleteOnTermination": True}
        ec2.modify_network_interface_attribute(**named, Attachment=lasting)
        wait_until(lambda: eni["MacAddress"] in node.sh("ip link"))
        return eni["NetworkInterfaceId"]

    def start(self):
        node, ec2 = self.node, self.node.lab.ec2
        managed = [eni for eni in node.enis() if tags_of(eni).get(NO_MANAGE) != "true"]
        ids = [eni["NetworkInterfaceId"] for eni in managed]
        tags = {INSTANCE_TAG: node.instance_id, **json.loads(self.env.get("ADDITIONAL_ENI_TAGS", "{}"))}
        if cluster := self.env.get("CLUSTER_NAME"):
            tags |= {"cluster.k8s.amazonaws.com/name": cluster, "eks:eni:owner": "amazon-vpc-cni"}
        ec2.create_tags(Resources=ids, Tags=[{"Key": key, "Value": value} for key, value in tags.items()])
        (vpc,) = ec2.describe_vpcs(VpcIds=[managed[0]["VpcId"]])["Vpcs"]
        mtu = self.env.get("POD_MTU", self.env.get("AWS_VPC_ENI_MTU", "9001"))
        plugins = [{"name": NETWORK, "type": "aws-cni", "vethPrefix": "eni", "mtu": mtu}, *_CHAINED]
        conflist = {"cniVersion": "0.4.0", "name": NETWORK, "disableCheck": True, "plugins": plugins}
        settings = {"vpc": vpc["CidrBlock"], "legacy": self._legacy, "conflist": conflist}
        node.put(_SETTINGS, settings | {"enis": list(map(self._described, managed))})
        unit = ["--collect", "--unit=aws-node", "--service-type=notify"]
        unit += [f"--setenv={name}={value}" for name, value in self.env.items()]
        node.sh(["systemd-run", *unit, f"{_PROGRAMS}/aws-k8s-agent", _SETTINGS])

    def stop(self):
        self.node.sh("systemctl stop aws-node")

    def add(self, name, namespace="shop", **options):
        """A pod, through whichever conflist comes first with aws-node's network name."""
        arguments = {"CNI_ARGS": f"IgnoreUnknown=1;K8S_POD_NAMESPACE={namespace};K8S_POD_NAME={name}"}
        return self.node.add(secrets.token_hex(32), network=NETWORK, env=arguments, **options)

    def allocations(self):
        """The checkpoint's entries, by address."""
        return {entry["ipv4"]: entry for entry in self.node.json(["cat", CHECKPOINT])["allocations"]}

    def _described(self, eni):
        (subnet,) = self.node.lab.ec2.describe_subnets(SubnetIds=[eni["SubnetId"]])["Subnets"]
        cidrs = [f"{each['PrivateIpAddress']}/32" for each in eni["PrivateIpAddresses"] if not each["Primary"]]
        return {
            "mac": eni["MacAddress"],
            "device": eni["Attachment"]["DeviceIndex"],
            "address": eni["PrivateIpAddress"],
            "subnet": subnet["CidrBlock"],
            "cidrs": cidrs + [each["Ipv4Prefix"] for each in eni.get("Ipv4Prefixes", ())],
        }
