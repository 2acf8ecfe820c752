"""The system on which the tests find Docker, netavark and a cluster's containerd."""

import os

# `make test-all` runs those tests once more with debian-testing here.
RECENT = os.environ.get("LAB_RECENT_OS", "debian13")
