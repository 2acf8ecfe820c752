"""moto, corrected to EC2's contract for ENIs. It needs neither root nor nodes."""

from .cloud import Cloud
from .faults import Fault

__all__ = ["Cloud", "Fault"]
