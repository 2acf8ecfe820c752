"""What each of EC2's errors means. The pool, the module eni and the sweep all ask here."""

from __future__ import annotations

from dataclasses import dataclass

# Our own codes, for calls that EC2 did not answer.
NO_CREDENTIALS = "NoCredentials"
UNREACHABLE = "EndpointUnreachable"

THROTTLED = frozenset({"RequestLimitExceeded", "Throttling", "ThrottlingException"})
_DENIED = frozenset({"UnauthorizedOperation", "AuthFailure", "InvalidClientTokenId", "InvalidConfiguration"})
ENI_NOT_FOUND = "InvalidNetworkInterfaceID.NotFound"
_ENI_IN_USE = "InvalidNetworkInterface.InUse"
ATTACHMENT_NOT_FOUND = "InvalidAttachmentID.NotFound"
_ENI_FULL = "PrivateIpAddressLimitExceeded"
_TOO_FULL_TO_ATTACH = "InvalidInterface.IpAddressLimitExceeded"
_TOKEN_MISMATCH = "IdempotentParameterMismatch"
_FATAL = _DENIED | {
    _TOKEN_MISMATCH,
    "InvalidGroup.NotFound",
    "InvalidParameter",
    "InvalidParameterCombination",
    "InvalidSecurityGroupID.NotFound",
    "NetworkInterfaceLimitExceeded",
    "OperationNotPermitted",
    "SecurityGroupsPerInterfaceLimitExceeded",
}
_AFTER_STALE_READ = frozenset(
    {ENI_NOT_FOUND, _ENI_IN_USE, ATTACHMENT_NOT_FOUND, _ENI_FULL, "InvalidIPAddress.InUse", "InvalidParameterValue"}
)
_OF_GROUPS = frozenset(
    {"InvalidGroup.NotFound", "InvalidSecurityGroupID.NotFound", "SecurityGroupsPerInterfaceLimitExceeded"}
)
_GROUPS = "correct security_groups"
_REMEDIES = {
    "AttachmentLimitExceeded": "detach an ENI that the pool does not own, or lower max_eni",
    "AuthFailure": "check the node's credentials and its clock",
    "InvalidClientTokenId": "check the node's credentials",
    "InvalidGroup.NotFound": _GROUPS,
    "InvalidSecurityGroupID.NotFound": _GROUPS,
    "InvalidSubnetID.NotFound": "correct subnets",
    "NetworkInterfaceLimitExceeded": "raise the account's quota of network interfaces, or use prefix mode",
    "SecurityGroupsPerInterfaceLimitExceeded": "list fewer security_groups",
    **dict.fromkeys(THROTTLED, "the pool tries again; if this lasts, make fewer EC2 calls in this account"),
}
_EXPIRED = "RequestExpired"
# Their messages end in a remedy already.
_EXPLAINED = frozenset({NO_CREDENTIALS, UNREACHABLE, _EXPIRED, "UnauthorizedOperation", "InvalidConfiguration"})
# Another ENI or subnet would meet the same. IAM's refusal is not among them, since a policy can name resources.
_GENERAL = (_EXPLAINED | _REMEDIES.keys()) - {"UnauthorizedOperation", "InvalidSubnetID.NotFound"}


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
        return self.code in THROTTLED | _DENIED | {NO_CREDENTIALS, UNREACHABLE, _EXPIRED}

    @property
    def fatal(self) -> bool:
        """Waiting will not help: somebody has to change a policy, a quota or a setting."""
        return self.code in _FATAL

    @property
    def general(self) -> bool:
        """It is about the caller or the account, not about the ENI or subnet that the call named."""
        return self.code in _GENERAL

    @property
    def is_about_groups(self) -> bool:
        return self.code in _OF_GROUPS

    @property
    def with_remedy(self) -> str:
        if self.code in _EXPLAINED:
            return self.message
        remedy = _REMEDIES.get(self.code, "the pool tries again; if this lasts, look the call up in CloudTrail")
        return f"{self.message.rstrip('.')}; {remedy}"

    @property
    def may_follow_stale_read(self) -> bool:
        return self.code in _AFTER_STALE_READ

    @property
    def subnet_full(self) -> bool:
        """CreateNetworkInterface also says so in words, under the code InvalidParameterValue."""
        in_words = self.code == "InvalidParameterValue" and "sufficient free" in self.message.lower()
        return in_words or self.no_free_prefix or self.code == "InsufficientFreeAddressesInSubnet"

    @property
    def no_free_prefix(self) -> bool:
        return self.code == "InsufficientCidrBlocks"

    @property
    def subnet_not_found(self) -> bool:
        return self.code == "InvalidSubnetID.NotFound"

    @property
    def eni_full(self) -> bool:
        return self.code in (_ENI_FULL, _TOO_FULL_TO_ATTACH)

    @property
    def not_assigned(self) -> bool:
        """Of a return: the ENI does not have the address."""
        return self.code in ("InvalidParameterValue", ENI_NOT_FOUND)

    @property
    def elastic_ip_unusable(self) -> bool:
        return self.code in ("InvalidAllocationID.NotFound", "InvalidAllocationID.Malformed", "Gateway.NotAttached")

    @property
    def already_associated(self) -> bool:
        return self.code == "Resource.AlreadyAssociated"

    @property
    def eni_not_found(self) -> bool:
        return self.code == ENI_NOT_FOUND

    @property
    def eni_in_use(self) -> bool:
        """EC2 also says so in words, under the code InvalidParameterValue."""
        return self.code == _ENI_IN_USE or "in use" in self.message

    @property
    def eni_cannot_attach(self) -> bool:
        return self.code in _DENIED | {"AttachmentLimitExceeded", _TOO_FULL_TO_ATTACH}

    @property
    def attachment_not_found(self) -> bool:
        return self.code == ATTACHMENT_NOT_FOUND

    @property
    def device_index_taken(self) -> bool:
        return self.code == "InvalidParameterValue" and "index" in self.message.lower()

    @property
    def instance_not_ready(self) -> bool:
        return self.code == "IncorrectInstanceState"

    @property
    def token_spent(self) -> bool:
        """AWS does not document its answer to the client token of a deleted ENI, so both likely ones count."""
        return self.code in (ENI_NOT_FOUND, _TOKEN_MISMATCH)
