"""A stand-in for aws-node on a lab node. This part makes its EC2 calls; the node has its daemon and its plugin."""

import secrets

from .shell import wait_until

NETWORK = "aws-cni"
CHECKPOINT = "/var/run/aws-node/ipam.json"
CONFLIST = "/etc/cni/net.d/10-aws.conflist"
INSTANCE_TAG, NO_MANAGE = "node.k8s.amazonaws.com/instance_id", "node.k8s.amazonaws.com/no_manage"
_PROGRAMS = "/usr/local/libexec/lab/aws-node"
_SETTINGS = "/run/lab-aws-node.json"
_PLUGINS = [
    {"name": NETWORK, "type": "aws-cni", "vethPrefix": "eni", "mtu": "9001"},
    {"name": "egress-cni", "type": "egress-cni", "enabled": "false"},
    {"type": "portmap", "capabilities": {"portMappings": True}, "snat": True},
]


def tags_of(eni):
    return {tag["Key"]: tag["Value"] for tag in eni["TagSet"]}


class AwsNode:
    """It fills `enis` ENIs, with all the addresses of an m5.large or with one prefix each, and starts."""

    def __init__(self, node, *, prefixes=False, legacy=False, enis=2):
        self.node, self._legacy = node, legacy
        node.sh(
            f"""
            mkdir -p /opt/cni/bin && cd /opt/cni/bin && cp -s /usr/lib/cni/portmap /usr/lib/cni/loopback .
            cp {_PROGRAMS}/aws-cni . && cp aws-cni egress-cni && sysctl -qw net.ipv4.ip_forward=1
            """
        )
        if legacy:
            node.sh("update-alternatives --set iptables /usr/sbin/iptables-legacy")
        blocks = {"Ipv4PrefixCount": 1} if prefixes else {"SecondaryPrivateIpAddressCount": 9}
        node.lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=node.eni_id, **blocks)
        for device in range(1, enis):
            self.attach(device, Description=f"aws-K8S-{node.instance_id}", **blocks)
        self.start()

    def attach(self, device, **options):
        node, ec2 = self.node, self.node.lab.ec2
        eni = ec2.create_network_interface(SubnetId=node.subnet_id, **options)["NetworkInterface"]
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
        ec2.create_tags(Resources=ids, Tags=[{"Key": INSTANCE_TAG, "Value": node.instance_id}])
        (vpc,) = ec2.describe_vpcs(VpcIds=[managed[0]["VpcId"]])["Vpcs"]
        conflist = {"cniVersion": "0.4.0", "name": NETWORK, "disableCheck": True, "plugins": _PLUGINS}
        settings = {"vpc": vpc["CidrBlock"], "legacy": self._legacy, "conflist": conflist}
        node.put(_SETTINGS, settings | {"enis": list(map(self._described, managed))})
        node.sh(f"systemd-run --collect --unit aws-node --service-type notify {_PROGRAMS}/aws-k8s-agent {_SETTINGS}")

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
