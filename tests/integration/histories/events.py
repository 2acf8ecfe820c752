"""What happens to a node between two plays. Each event gets the subject and the step that it begins."""

from dataclasses import replace

from integration.histories.steps import FIRST_GROUPS
from integration.histories.subject import named_pool_of

REBOOT = "the node reboots"
EVENTS = {}
LASTING = {}  # for those that a fresh node shares: what they make of the instance

_TIMEOUTS = (
    {"TcpEstablishedTimeout": 7200, "UdpStreamTimeout": 150, "UdpTimeout": 40},
    {"TcpEstablishedTimeout": 600, "UdpStreamTimeout": 70, "UdpTimeout": 35},
)
_OTHER_GROUPS = ("<group web>",)


def _event(name):
    def enter(happen):
        EVENTS[name] = happen
        return happen

    return enter


def _lasting(name, change):
    LASTING[name] = change
    EVENTS[name] = lambda subject, step: subject.shape(step.outside)


def _other(present, one, other):
    return other if present == one else one


_lasting(
    "the instance's security groups are replaced",
    lambda outside: replace(outside, groups=_other(outside.groups, _OTHER_GROUPS, FIRST_GROUPS)),
)
_lasting(
    "the primary ENI's timeouts are replaced",
    lambda outside: replace(outside, timeouts=_other(outside.timeouts, *_TIMEOUTS)),
)
_lasting(
    "the primary ENI's ENA Express is switched",
    lambda outside: replace(outside, ena_express=not outside.ena_express),
)


@_event("somebody changes the pool ENIs' groups")
def _(subject, _step):
    for eni in subject.further_enis():
        subject.modify(eni, Groups=subject.resolve(["<group stray>"]))


@_event("somebody changes the pool ENIs' attributes")
def _(subject, _step):
    for eni in subject.further_enis():
        attachment = {"AttachmentId": eni["Attachment"]["AttachmentId"], "DeleteOnTermination": False}
        subject.modify(eni, Attachment=attachment)
        subject.modify(eni, ConnectionTrackingSpecification={"TcpEstablishedTimeout": 61, "UdpTimeout": 31})


@_event("somebody changes the pool ENIs' tags")
def _(subject, step):
    """Not the tags that say that an ENI is ours: without those it is no longer the node's to touch."""
    ec2 = subject.node.lab.ec2
    for eni in subject.further_enis():
        resources = [eni["NetworkInterfaceId"]]
        ec2.create_tags(Resources=resources, Tags=[{"Key": "vpcnet:fleet", "Value": "stray"}])
        if named_pool_of(eni):
            ec2.delete_tags(Resources=resources, Tags=[{"Key": "vpcnet:pool"}])
        if declared := step.before("tags"):
            ec2.delete_tags(Resources=resources, Tags=[{"Key": key} for key in declared])


@_event("a burst of containers comes and goes")
def _(subject, step):
    subject.stop(subject.start(step.previous, 12))


@_event("the agent restarts")
def _(subject, _step):
    subject.node.sh("systemctl restart vpcnet-agent")


@_event(REBOOT)
def _(subject, _step):
    subject.reboot()


# It comes last, since the agent would not start at a boot after it.
@_event("somebody deletes our files")
def _(subject, step):
    conf_dir = step.before("cni_conf_dir") or "/etc/cni/net.d"
    subject.node.sh(
        f"rm -f {conf_dir}/*vpcnet.conflist /etc/vpcnet/registry.json /etc/vpcnet/agent.env /etc/vpcnet/tuning.json "
        "/etc/systemd/system/multi-user.target.wants/vpcnet-* /etc/containers/networks/*.json /usr/bin/vpcnet"
    )
