"""Drive a lab from Python. docs/testing.md has the tour."""

from ..address_helpers import ElasticIp, Place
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
    "ElasticIp",
    "Failure",
    "Lab",
    "LabError",
    "Node",
    "Place",
    "Play",
    "TaskResult",
    "wait_until",
]
