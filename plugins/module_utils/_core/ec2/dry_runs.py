"""Ask IAM whether a write would be permitted, without making it."""

from __future__ import annotations

from ..errors import VpcnetError
from ..pool.steps import AssociateElasticIp
from . import calls
from .client import Client, Ec2Error


def association(client: Client, step: AssociateElasticIp) -> None:
    """Raises unless EC2 says that it would have gone ahead."""
    try:
        client.call(step.action, DryRun=True, **calls.parameters(step))
    except Ec2Error as error:
        if error.code == "DryRunOperation":
            return
        raise
    raise VpcnetError(f"EC2 carried out a dry run of ec2:{step.action}")
