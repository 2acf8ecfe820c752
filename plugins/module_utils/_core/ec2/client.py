"""One boto3 client, with its failures translated and its retries left to the caller."""

from __future__ import annotations

import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from .. import retry
from ..errors import InvalidInput, MissingLibrary, VpcnetError
from ..pool import tags
from ..pool.calls.failures import NO_CREDENTIALS, THROTTLED, UNREACHABLE, Failure
from ..pool.model import Identity
from ..pool.settings import Settings
from . import api_model, environment

_Answer = TypeVar("_Answer")

FILTER_VALUES = 190  # EC2 takes 200 values a request, those of the other filters included
_MAX_TRIES = 8

UNAUTHORIZED = "UnauthorizedOperation"
_EXPIRED = "RequestExpired"
_FILLING = ("AssignPrivateIpAddresses", "UnassignPrivateIpAddresses", "AssignIpv6Addresses", "UnassignIpv6Addresses")
# IAM's message has these around the role, the resource and the cause. The encoded part differs with every call.
_BOILERPLATE = re.compile(r"You are not authorized to perform this operation\.?|Encoded authorization failure .*", re.S)
_OTHER_POLICY = re.compile(r"explicit deny|because no (?!identity-based)")


@dataclass(frozen=True)
class Connection:
    region: str | None = None
    profile: str | None = None
    endpoint_url: str | None = None
    access_key: str | None = field(default=None, repr=False)
    secret_key: str | None = field(default=None, repr=False)
    session_token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if bool(self.access_key) != bool(self.secret_key):
            raise InvalidInput("access_key and secret_key go together: give both or neither")
        if self.profile and self.access_key:
            raise InvalidInput("profile and access_key exclude each other: give one of them")
        if self.endpoint_url and not re.fullmatch(r"https?://[^@\s]+", self.endpoint_url):
            raise InvalidInput("endpoint_url must be an http:// or https:// URL without a user name or password")

    def by_default_in(self, region: str) -> Connection:
        return replace(self, region=self.region or region)

    def on_node(self, stored: Settings, identity: Identity) -> Connection:
        """With the node's own options where this has none."""
        return replace(
            self,
            region=self.region or stored.region or identity.region,
            profile=None if self.access_key else self.profile or stored.profile,
            endpoint_url=self.endpoint_url or stored.endpoint_url,
        )


class Ec2Error(VpcnetError):
    """A failed call. With `unknown`, a write may have happened all the same."""

    def __init__(self, action: str, code: str, detail: str, *, unknown: bool = False, remedy: str = "") -> None:
        detail = _BOILERPLATE.sub("", detail).strip()
        super().__init__(explain(action, code, detail, remedy))
        self.action = action
        self.code = code
        self.detail = detail
        self.failure = Failure(code, str(self), unknown)


def explain(action: str, code: str, detail: str, remedy: str = "") -> str:
    if code == NO_CREDENTIALS:
        return (
            f"no AWS credentials were found for ec2:{action}: attach an instance profile, give profile or access_key, "
            "or, for a pool whose node must have none, set refill to controller"
        )
    if code == UNAUTHORIZED:
        policy = "the policy that refuses it" if _OTHER_POLICY.search(detail) else "the caller's IAM policy"
        remedy = remedy or f"allow that action in {policy}"
        said = f". IAM says: {detail.rstrip('.')}" if detail else ""
        return f"EC2 refused ec2:{action} ({code}): {remedy}{said}"
    if code == _EXPIRED:
        return f"ec2:{action} failed with {code} ({detail}): set this host's clock right, or renew its credentials"
    if code == UNREACHABLE:
        return (
            f"ec2:{action} did not reach EC2 ({detail}): check the route to the API, any proxy, region and endpoint_url"
        )
    return f"ec2:{action} failed with {code}: {detail}"


def _is_read(action: str) -> bool:
    return action.startswith(("Describe", "Get"))


def repeat(call: Callable[[], _Answer], attempts: Iterable[int], again_if: Callable[[Failure], bool]) -> _Answer:
    """Call until it succeeds, or fails in another way than `again_if` tells. The last attempt's error is raised."""
    for _attempt in attempts:
        try:
            return call()
        except Ec2Error as error:
            if not again_if(error.failure):
                raise
            last = error
    raise last


class Client:
    """With `retrying`, throttled calls and unanswered reads are repeated. The pool plans its own retries instead."""

    def __init__(self, connection: Connection, service: str = "ec2", *, retrying: bool = False) -> None:
        self.connection = connection
        self.calls: Counter[str] = Counter()
        self._service = service
        self._retrying = retrying
        self._client: Any = None
        self._asks_for_managed = True
        self._connecting = threading.Lock()  # threads may share a boto3 client, but not the making of one

    @property
    def region(self) -> str:
        return str(self._connect("DescribeInstances").meta.region_name)

    def prepare(self) -> None:
        """Load boto3 ahead of the first call, which is the one to report a failure."""
        with suppress(VpcnetError):
            self._connect("DescribeNetworkInterfaces")

    def knows(self, action: str) -> bool:
        """Whether this boto3 is recent enough for it."""
        return action in self._connect(action).meta.service_model.operation_names

    def call(self, action: str, **parameters: Any) -> dict[str, Any]:
        """Call `action`, named as in the API reference."""
        return repeat(
            lambda: self._call_once(action, parameters),
            retry.attempts(0.5, 20, tries=_MAX_TRIES if self._retrying else 1),
            again_if=lambda failure: failure.throttled or (failure.unknown and _is_read(action)),
        )

    def pages(self, action: str, key: str, filters: Mapping[str, Sequence[str]]) -> Iterator[dict[str, Any]]:
        """Every item under `key` that matches. The filter with the most values goes in batches that EC2 accepts."""
        if not filters:
            yield from self._paged(action, key, [])
            return
        longest = max(filters, key=lambda name: len(filters[name]))
        rest = [{"Name": name, "Values": list(values)} for name, values in filters.items() if name != longest]
        values, size = list(filters[longest]), FILTER_VALUES
        while values:
            try:
                items = list(self._paged(action, key, [{"Name": longest, "Values": values[:size]}, *rest]))
            except Ec2Error as error:
                if error.code != "FilterLimitExceeded" or size == 1:
                    raise
                size = max(1, min(size, len(values)) // 2)
                continue
            yield from items
            values = values[size:]

    def _paged(self, action: str, key: str, filters: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        token: dict[str, str] = {}
        while True:
            page = self._page(action, Filters=filters, MaxResults=1000, **token)
            yield from page[key]
            if not page.get("NextToken"):
                return
            token = {"NextToken": page["NextToken"]}

    def _page(self, action: str, **parameters: Any) -> dict[str, Any]:
        """An account can hide the ENIs that AWS's services manage. They take up addresses all the same."""
        if action == "DescribeNetworkInterfaces" and self._asks_for_managed:
            try:
                return self.call(action, **parameters, **{api_model.WITH_MANAGED: True})
            except Ec2Error as error:
                if error.code != "UnknownParameter":
                    raise
                self._asks_for_managed = False  # so this region hides nothing
        return self.call(action, **parameters)

    def _call_once(self, action: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
        client = self._connect(action)
        from botocore import exceptions, parsers, xform_name

        self.calls[action] += 1
        try:
            return dict(getattr(client, xform_name(action))(**parameters))
        except exceptions.ClientError as error:
            code = error.response.get("Error", {}).get("Code") or "Unknown"
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
            unknown = status >= 500 and code not in THROTTLED
            detail = error.response.get("Error", {}).get("Message") or ""
            may_lack_tag = code == UNAUTHORIZED and action in _FILLING and not _OTHER_POLICY.search(detail)
            remedy = self._tagging_remedy(parameters["NetworkInterfaceId"]) if may_lack_tag else ""
            raise Ec2Error(action, code, detail, unknown=unknown, remedy=remedy) from None
        except (exceptions.NoCredentialsError, exceptions.CredentialRetrievalError):
            self._client = None  # a client keeps the credentials it was born with, even none
            raise Ec2Error(action, NO_CREDENTIALS, "") from None
        except RuntimeError as error:
            # botocore has no type for credentials that have expired even when new, as all have by a fast clock.
            if "still expired" not in str(error):
                raise
            self._client = None
            raise Ec2Error(action, _EXPIRED, str(error)) from None
        except (exceptions.EndpointConnectionError, exceptions.ConnectTimeoutError) as error:
            raise Ec2Error(action, UNREACHABLE, str(error)) from None
        except exceptions.ProxyConnectionError as error:
            # urllib3 may report so a connection that broke after the request, too.
            raise Ec2Error(action, UNREACHABLE, str(error), unknown=not _is_read(action)) from None
        except exceptions.ParamValidationError as error:
            raise Ec2Error(action, "InvalidParameter", str(error)) from None
        except (exceptions.BotoCoreError, parsers.ResponseParserError) as error:
            raise Ec2Error(action, "NoReply", str(error), unknown=True) from None

    def _tagging_remedy(self, eni_id: str) -> str:
        """Empty unless the ENI is a primary one that lacks its tag. IAM never says which condition failed."""
        try:
            found = list(
                self.pages("DescribeNetworkInterfaces", "NetworkInterfaces", {"network-interface-id": [eni_id]})
            )
        except Ec2Error:
            return ""
        for eni in found:
            attachment = eni.get("Attachment", {})
            is_primary = attachment.get("DeviceIndex") == 0 and not attachment.get("NetworkCardIndex")
            if is_primary and {"Key": tags.PRIMARY, "Value": "true"} not in eni.get("TagSet", ()):
                return (
                    f"the primary ENI {eni_id} lacks the tag {tags.PRIMARY}=true, which the collection's IAM policies "
                    f"need. Run `aws ec2 create-tags --region {self.region} --resources {eni_id} --tags "
                    f"Key={tags.PRIMARY},Value=true`, or allow that action in a policy of your own"
                )
        return ""

    def _connect(self, action: str) -> Any:
        with self._connecting:
            client = self._client or self._new_client(action)
            self._client = client
        return client

    def _new_client(self, action: str) -> Any:
        try:
            import boto3
            import botocore.session
            from botocore import config, exceptions
        except ImportError as error:
            raise MissingLibrary("boto3") from error
        given = self.connection
        try:
            core = botocore.session.get_session()
            session = boto3.Session(
                botocore_session=core,
                aws_access_key_id=given.access_key,
                aws_secret_access_key=given.secret_key,
                aws_session_token=given.session_token,
                region_name=given.region or os.environ.get("AWS_REGION"),
                profile_name=given.profile,
            )
            environment.keep_metadata_from_proxies(core.get_config_variable("ec2_metadata_service_endpoint"))
            if self._service == "ec2":
                api_model.complete(core)
            # Assigning by count has no client token: a silent retry after a lost reply would assign twice.
            options = config.Config(retries={"total_max_attempts": 1}, connect_timeout=5, read_timeout=30)
            return session.client(self._service, endpoint_url=given.endpoint_url, config=options)
        except (exceptions.BotoCoreError, ValueError) as error:
            raise Ec2Error(action, "InvalidConfiguration", f"{error}; check region, profile and endpoint_url") from None
