"""The environment in which a node calls EC2: the agent's, with no proxy in the way to the metadata service."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from .. import paths

_ASSIGNMENT = re.compile(r'^(\w+)="(.*)"$', re.M)
_METADATA_HOSTS = ("169.254.169.254", "[fd00:ec2::254]")
_OF_THE_WAY = ("AWS_CA_BUNDLE", "AWS_ENDPOINT_URL", "AWS_USE_", "AWS_STS_")
_OF_CREDENTIALS = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_CONFIG_FILE"),
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_CREDENTIAL_FILE", "AWS_ROLE_", "AWS_WEB_IDENTITY_", "AWS_CONTAINER_"),
)


def of_agent() -> dict[str, str]:
    """As the role agent has stored it. Only root can read it."""
    try:
        text = paths.AGENT_ENVIRONMENT.read_text(errors="replace")
    except OSError:
        return {}
    return {name: re.sub(r"\\(.)", r"\1", value) for name, value in _ASSIGNMENT.findall(text)}


def adopt(agents: Mapping[str, str], *, credentials: bool) -> None:
    """Take the agent's way to EC2, and perhaps its credentials, unless this process has been given its own.

    The agent's proxies replace all others, of which one in lower case would otherwise win.
    """
    if proxies := _proxies(agents):
        for name in _proxies(os.environ):
            del os.environ[name]
        os.environ.update({name: agents[name] for name in proxies})
    has_own = any(name.startswith(_OF_CREDENTIALS) for name in os.environ)
    for name, value in agents.items():
        if name.startswith(_OF_THE_WAY) or (credentials and not has_own and name.startswith(_OF_CREDENTIALS)):
            os.environ.setdefault(name, value)


def keep_metadata_from_proxies(endpoint: str | None) -> None:
    """A proxy would answer with the credentials of its own instance, or see ours. `endpoint` is boto3's, if it has one.

    boto3 has no option for this. It goes by `no_proxy`, which wins over any other spelling.
    """
    from urllib.request import getproxies_environment  # which boto3 has imported, and others do without

    proxies = getproxies_environment()
    exempt = proxies.pop("no", "")
    if proxies and exempt != "*":
        hosts = [*exempt.split(","), *_METADATA_HOSTS, urlsplit(endpoint or "").netloc]
        os.environ["no_proxy"] = ",".join(dict.fromkeys(filter(None, hosts)))


def _proxies(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.lower().endswith("_proxy")]
