"""Each variable's values and its observation. Importing this fills the table."""

from integration.histories.variables import (  # noqa: F401
    access,
    audit,
    datapath,
    enis,
    host,
    networks,
    pools,
    reserved,
    sizing,
)
