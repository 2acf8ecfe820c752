"""AssignPrivateIpAddresses for named addresses, which an ENI may hold already."""

from .address_behaviour import AddressBehaviour
from .addresses import Allocator
from .interface import Eni, Wanted
from .moves import Moves
from .wire import Ec2Error


def holders(eni: Eni, addresses: list[str]) -> dict[str, Eni]:
    """The ENIs of this one's subnet that have the addresses, also as their own or inside a prefix."""
    taken = [address for address in addresses if Allocator.of(eni.subnet).is_taken(address)]
    neighbours = (other for other in eni.ec2_backend.enis.values() if other.subnet is eni.subnet) if taken else ()
    return {address: other for other in neighbours for address in taken if other.has(address)}


def assign(eni: Eni, addresses: list[str], may_move: bool, now: float) -> list[str]:
    """One address that cannot be had fails the call before anything changes."""
    addresses, behaviour = list(dict.fromkeys(addresses)), AddressBehaviour.of(eni.ec2_backend)
    held = holders(eni, addresses)
    free = [address for address in addresses if address not in held]
    Allocator.of(eni.subnet).require_free(free)
    kept = [address for address in held if address in eni.blocks and (may_move or behaviour.own_address == "accepted")]
    moving = {address: holder for address, holder in held.items() if address not in kept}
    if moving and not may_move:
        if behaviour.held_code == "InvalidIPAddress.InUse":
            raise Ec2Error(behaviour.held_code, "The specified address is already in use.")
        raise Ec2Error(behaviour.held_code, f"[{', '.join(moving)}] assigned, but move is not allowed.")
    if fixed := [address for address, holder in moving.items() if address not in holder.blocks]:
        raise Ec2Error("InvalidParameterValue", f"Only secondary addresses can be reassigned: [{', '.join(fixed)}]")
    eni.require_room(Wanted((*free, *moving)))
    for address, holder in moving.items():
        holder.blocks.remove(address)
        eni.blocks.append(address)
        Moves.of(eni.ec2_backend).begin(address, holder, eni, now + behaviour.move_seconds)
        for elastic in holder.elastic_ips:
            if elastic.private_ip_address == address:
                elastic.eni = eni
    eni.assign(Wanted(tuple(free)))
    return addresses
