"""What each of EC2's errors means. The pool, the module eni and the sweep all ask here."""

from __future__ import annotations

from dataclasses import dataclass

# Our own codes, for calls that EC2 did not answer.
NO_CREDENTIALS = "NoCredentials"
UNREACHABLE = "EndpointUnreachable"

THROTTLED = frozenset({"RequestLimitExceeded", "Throttling", "ThrottlingException"})
_DENIED = frozenset({"UnauthorizedOperation", "AuthFailure", "InvalidClientTokenId", "InvalidConfiguration"})
_ENI_NOT_FOUND = "InvalidNetworkInterfaceID.NotFound"
_ENI_IN_USE = "InvalidNetworkInterface.InUse"
_ATTACHMENT_NOT_FOUND = "InvalidAttachmentID.NotFound"
_ENI_FULL = "PrivateIpAddressLimitExceeded"
_TOKEN_MISMATCH = "IdempotentParameterMismatch"
_FATAL = _DENIED | {
    _TOKEN_MISMATCH,
    "InvalidGroup.NotFound",
    "InvalidParameter",
    "InvalidSecurityGroupID.NotFound",
    "NetworkInterfaceLimitExceeded",
    "OperationNotPermitted",
    "SecurityGroupsPerInterfaceLimitExceeded",
}
_AFTER_STALE_READ = frozenset(
    {_ENI_NOT_FOUND, _ENI_IN_USE, _ATTACHMENT_NOT_FOUND, _ENI_FULL, "InvalidIPAddress.InUse", "InvalidParameterValue"}
)


@dataclass(frozen=True)
class Failure:
    code: str
    message: str
    unknown: bool = False  # the write may have happened

    @property
    def throttled(self) -> bool:
        return self.code in THROTTLED

    @property
    def not_processed(self) -> bool:
        """EC2 did not look at the request, so this says nothing about the resource."""
        return self.code in THROTTLED | _DENIED | {NO_CREDENTIALS, UNREACHABLE, "RequestExpired"}

    @property
    def fatal(self) -> bool:
        """Waiting will not help: somebody has to change a policy, a quota or a setting."""
        return self.code in _FATAL

    @property
    def may_follow_stale_read(self) -> bool:
        return self.code in _AFTER_STALE_READ

    @property
    def subnet_full(self) -> bool:
        """CreateNetworkInterface also says so in words, under the code InvalidParameterValue."""
        in_words = self.code == "InvalidParameterValue" and "sufficient free" in self.message.lower()
        return in_words or self.code in ("InsufficientFreeAddressesInSubnet", "InsufficientCidrBlocks")

    @property
    def subnet_not_found(self) -> bool:
        return self.code == "InvalidSubnetID.NotFound"

    @property
    def eni_full(self) -> bool:
        return self.code == _ENI_FULL

    @property
    def eni_not_found(self) -> bool:
        return self.code == _ENI_NOT_FOUND

    @property
    def eni_in_use(self) -> bool:
        """EC2 also says so in words, under the code InvalidParameterValue."""
        return self.code == _ENI_IN_USE or "in use" in self.message

    @property
    def eni_cannot_attach(self) -> bool:
        return self.code in _DENIED | {"AttachmentLimitExceeded", "InvalidInterface.IpAddressLimitExceeded"}

    @property
    def attachment_not_found(self) -> bool:
        return self.code == _ATTACHMENT_NOT_FOUND

    @property
    def device_index_taken(self) -> bool:
        return self.code == "InvalidParameterValue" and "index" in self.message.lower()

    @property
    def instance_not_ready(self) -> bool:
        return self.code == "IncorrectInstanceState"

    @property
    def token_spent(self) -> bool:
        """AWS does not document its answer to the client token of a deleted ENI, so both likely ones count."""
        return self.code in (_ENI_NOT_FOUND, _TOKEN_MISMATCH)
