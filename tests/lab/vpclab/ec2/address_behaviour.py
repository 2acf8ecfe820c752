"""How addresses and Elastic IPs move, where AWS's documentation gives no figure or allows two readings."""

from dataclasses import dataclass

from moto.ec2.models import EC2Backend

_READINGS = {
    "held_code": ("InvalidParameterValue", "InvalidIPAddress.InUse"),
    "own_address": ("accepted", "refused"),
    "losing_eni": ("unchecked", "checked"),
    "same_association": ("accepted", "refused"),
    "other_elastic_ip": ("replaced", "refused"),
}


@dataclass(frozen=True)
class AddressBehaviour:
    """docs/testing.md explains the fields."""

    move_seconds: float = 0.2
    elastic_ip_quota: int = 200
    held_code: str = "InvalidParameterValue"
    own_address: str = "accepted"
    losing_eni: str = "unchecked"
    same_association: str = "accepted"
    other_elastic_ip: str = "replaced"

    def __post_init__(self) -> None:
        if min(self.move_seconds, self.elastic_ip_quota) < 0:
            raise ValueError("move_seconds and elastic_ip_quota cannot be negative")
        for name, readings in _READINGS.items():
            if getattr(self, name) not in readings:
                raise ValueError(f"{name} must be {' or '.join(readings)}")

    @classmethod
    def of(cls, backend: EC2Backend) -> "AddressBehaviour":
        return getattr(backend, "address_behaviour", cls())
