"""Run the checker validate-modules of the installed ansible-core.

`ansible-test sanity` would first download its own tools, so this calls the checker as that command does.
"""

import subprocess
import sys
from pathlib import Path

import ansible_test
import yaml

ROOT = Path(__file__).resolve().parents[2]
COLLECTION = "ansible_collections/vpcnet/cni"
CHECKER = Path(ansible_test.__file__).parent / "_util/controller/sanity/validate-modules/validate.py"

if __name__ == "__main__":
    version = yaml.safe_load((ROOT / "galaxy.yml").read_text())["version"]
    modules = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("plugins/modules/*.py"))
    options = ["--arg-spec", "--warnings", "--collection", COLLECTION, "--collection-version", version]
    sys.exit(subprocess.call([sys.executable, "-W", "ignore", CHECKER, *options, *modules], cwd=ROOT))
