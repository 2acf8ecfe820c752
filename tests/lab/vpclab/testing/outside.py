"""The host beyond the VPC, as a place where commands run."""

from .. import layout
from .shell import Shell


class Outside(Shell):
    """Commands run in its network namespace, with the controller's programs."""

    name = "outside"
    address = layout.OUTSIDE_ADDRESS
    ipv6_address = layout.OUTSIDE_IPV6_ADDRESS

    def __init__(self, lab: Shell) -> None:
        self._lab = lab

    def _wrap(self, words: list[str]) -> list[str]:
        return self._lab.argv(["nsenter", "--net=/run/netns/outside", *words])
