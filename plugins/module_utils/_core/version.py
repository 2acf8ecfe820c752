"""The collection's version, for code that runs where galaxy.yml is not."""

from __future__ import annotations

VERSION = "0.2.0"
# Goes up when a release cannot share a node's files with those before it. install/upgrade then converts the node.
NODE_FORMAT = 3
