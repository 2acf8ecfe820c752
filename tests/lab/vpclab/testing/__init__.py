"""Drive a lab from Python. docs/testing.md has the tour."""

from ..control import LabError
from .containers import CniCall, CniResult, Container
from .lab import Lab
from .node import Node
from .plays import Play, TaskResult
from .shell import CommandError, Failure, wait_until

__all__ = [
    "CniCall",
    "CniResult",
    "CommandError",
    "Container",
    "Failure",
    "Lab",
    "LabError",
    "Node",
    "Play",
    "TaskResult",
    "wait_until",
]
