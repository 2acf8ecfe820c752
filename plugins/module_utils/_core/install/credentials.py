"""Whether a node has AWS credentials of any kind, found out before boto3 is there to ask."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from .operations import text_of

_VARIABLES = frozenset(
    {
        "AWS_ACCESS_KEY_ID",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CREDENTIAL_FILE",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
    }
)
_FILES = {
    "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials",
    "AWS_CONFIG_FILE": "~/.aws/config",
    "BOTO_CONFIG": "/etc/boto.cfg",
}
_KEYS = re.compile(r"^\s*(aws_access_key_id|credential_process|role_arn|sso_\w+|login_session)\s*[=:]", re.I | re.M)


def are_named(variables: Collection[str]) -> bool:
    """Whether any of these environment variables is a source of credentials."""
    return any(name in _VARIABLES or name in _FILES for name in variables)


def are_configured(environment: Mapping[str, str]) -> bool:
    """In the environment or in a file. The instance profile is the one other source."""
    if any(environment.get(name) for name in _VARIABLES):
        return True
    files = [environment.get(name) or default for name, default in _FILES.items()]
    return any(_KEYS.search(text_of(Path(file).expanduser()) or "") for file in [*files, "~/.boto"])
