"""Each variable's values and its observation. Importing this fills the table."""

from integration.histories.variables import access, audit, datapath, enis, host, networks, pools, sizing  # noqa: F401
