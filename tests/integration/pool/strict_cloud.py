"""An emulated EC2 that knows which of a test's faults never struck, since such a test proves nothing of them."""

from fnmatch import fnmatchcase

from vpclab.ec2 import Cloud, Fault


class StrictCloud(Cloud):
    def __init__(self, **options):
        super().__init__(**options)
        self._staged = []  # each fault, and how many calls came before it

    def fault(self, kind, **options):
        self._staged.append((Fault(kind, **options), len(self.call_log())))
        super().fault(kind, **options)

    def idle_faults(self):
        log = self.call_log()
        return [fault for fault, since in self._staged if not any(_struck(fault, call) for call in log[since:])]


def _struck(fault, call):
    patterns = (fault.action or "*").split(",")
    # A call that fails by itself draws a lost reply too, but is answered.
    outcome = {"error": fault.code, "lost-reply": "lost"}.get(fault.kind, call["outcome"])
    return (
        fault.kind in call["faults"]
        and call["outcome"] == outcome
        and any(fnmatchcase(call["action"], pattern) for pattern in patterns)
    )
