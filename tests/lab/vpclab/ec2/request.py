"""What an action is given."""

from collections.abc import Callable
from dataclasses import dataclass

from . import groups
from .wire import Ec2Error


@dataclass(frozen=True)
class Request:
    backend: object
    params: dict
    # The ENI descriptions that this caller sees, which faults may have made stale or partial.
    interfaces: Callable[[], list]
    # The same for another kind of History.
    described: Callable[[str], list]
    # Runs the end of a detachment, now or later.
    finish_detach: Callable[[Callable[[], None]], None]
    now: float

    def required(self, name):
        if self.params.get(name) is None:
            raise Ec2Error("MissingParameter", f"The request must contain the parameter {name}")
        return self.params[name]

    def listed(self, name):
        return list(self.params.get(name) or ())

    def eni(self):
        eni_id = self.required("NetworkInterfaceId")
        if eni_id not in self.backend.enis:
            raise Ec2Error(
                "InvalidNetworkInterfaceID.NotFound",
                f"The networkInterface ID '{eni_id}' does not exist",
            )
        return self.backend.enis[eni_id]

    def creation_tags(self, kind: str) -> dict[str, str]:
        tags = {}
        for specification in self.listed("TagSpecifications"):
            if specification.get("ResourceType") != kind:
                raise Ec2Error("InvalidParameterValue", f"Only {kind} can be tagged here.")
            for tag in specification.get("Tags") or ():
                key, value = tag.get("Key") or "", tag.get("Value") or ""
                if not 0 < len(key) <= 128 or len(value) > 256 or key in tags or key[:4] == "aws:":
                    raise Ec2Error("InvalidParameterValue", f"The tag '{key}' is invalid or repeated.")
                tags[key] = value
        if len(tags) > 50:
            raise Ec2Error("TagLimitExceeded", "A resource has at most 50 tags.")
        return tags

    def groups(self, vpc_id):
        known = groups.usable_in(self.backend, vpc_id)
        if len(set(self.listed("Groups"))) > groups.MOST_ON_AN_ENI:
            raise Ec2Error(
                "SecurityGroupsPerInterfaceLimitExceeded",
                "The maximum number of security groups per interface has been reached.",
            )
        for group_id in self.listed("Groups"):
            if group_id not in known:
                raise Ec2Error(
                    "InvalidGroup.NotFound",
                    f"The security group '{group_id}' does not exist in VPC '{vpc_id}'",
                )
        return [known[group_id] for group_id in self.listed("Groups")]


def instances(backend):
    return {
        instance.id: instance for reservation in backend.reservations.values() for instance in reservation.instances
    }


def find_instance(backend, instance_id):
    instance = instances(backend).get(instance_id)
    if instance is None:
        raise Ec2Error("InvalidInstanceID.NotFound", f"The instance ID '{instance_id}' does not exist")
    return instance
