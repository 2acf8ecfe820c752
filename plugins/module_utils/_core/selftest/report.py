"""The steps of a self-test with their results and times, in a form that is fit to be passed on."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from ..ec2.client import UNAUTHORIZED, Ec2Error
from ..errors import VpcnetError
from . import permissions
from .permissions import Permission

_PRIVATE = (
    (re.compile(r"(?<![\w-])\d{12}(?![\w-])"), "ACCOUNT"),
    (re.compile(r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"), "ACCESS_KEY"),
    (re.compile(r"(?<=://)[^/\s]*@"), ""),
)


class Skip(Exception):
    """The step cannot be tried on this node, and the pool does not need it here."""


@dataclass(frozen=True)
class Result:
    name: str
    claim: str
    status: str  # held, failed or skipped
    seconds: float
    detail: str


@dataclass
class Report:
    results: list[Result] = field(default_factory=list)
    missing: list[Permission] = field(default_factory=list)

    def step(self, name: str, claim: str, check: Callable[[], str | None], *, on_primary: bool = False) -> bool:
        """`check` raises if the claim is false, and may return a remark. Returns whether the claim held."""
        started = time.monotonic()
        try:
            status, detail = "held", check() or ""
        except Skip as reason:
            status, detail = "skipped", str(reason)
        except VpcnetError as error:
            status, detail = "failed", str(error)
            if isinstance(error, Ec2Error) and error.code == UNAUTHORIZED:
                self.missing.append(permissions.lacking(error, on_primary=on_primary))
        self.results.append(Result(name, claim, status, round(time.monotonic() - started, 2), detail))
        return status == "held"

    def as_document(self, secrets: Iterable[str]) -> dict[str, Any]:
        hidden = sorted(secrets, key=len, reverse=True)
        return {
            "passed": all(result.status != "failed" for result in self.results),
            "missing_permissions": [asdict(each) for each in dict.fromkeys(self.missing)],
            "steps": [{**asdict(result), "detail": redact(result.detail, hidden)} for result in self.results],
        }


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    for secret in secrets:
        text = text.replace(secret, "SECRET")
    for pattern, stand_in in _PRIVATE:
        text = pattern.sub(stand_in, text)
    return text


def lines(document: dict[str, Any]) -> list[str]:
    return [
        f"{step['status']:<7} {step['seconds']:6.1f} s  {step['claim']} {step['detail']}".strip()
        for step in document["steps"]
    ]


def verdict(document: dict[str, Any]) -> str:
    failed = [step for step in document["steps"] if step["status"] == "failed"]
    if not failed:
        return f"The self-test passed: {sum(step['status'] == 'held' for step in document['steps'])} steps held."
    missing = [f"The node may not call {Permission(**each)}." for each in document["missing_permissions"]]
    # What is left behind needs the operator even where another step failed first.
    told = [step for step in failed if step is failed[0] or step["name"] == "put_back"]
    causes = [f"The step {step['name']} failed: {step['detail'].rstrip('.')}." for step in told]
    return " ".join(["The self-test failed.", *missing, *causes])
