"""One node, and a container runtime's part on it."""

import itertools
import random
import re
import threading
import time
from dataclasses import dataclass, field

from vpclab.testing import CniCall, CommandError

from . import answers
from .ledger import DEFAULT
from .pools import BARRED

STATE = "/var/lib/vpcnet"
SAVED = "/var/lib/small-disk"

# The store lives on a tmpfs, which is quick to fill. A reboot carries it over through SAVED.
_SMALL_DISK = f"""\
[Unit]
Before=vpcnet-agent.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=mkdir -p {STATE} {SAVED}
ExecStart=mount -t tmpfs -o size=24m,mode=700 tmpfs {STATE}
ExecStart=cp -r --preserve=mode {SAVED}/. {STATE}
[Install]
WantedBy=multi-user.target vpcnet-agent.service
"""


@dataclass(frozen=True)
class Profile:
    most: int  # containers at once
    settings: dict
    pools: dict = field(default_factory=dict)  # the named ones, without their groups and subnets
    has_reserved_addresses: bool = True  # which rules out IPv6 alone

    @property
    def instance_type(self):
        """With named pools it has three places beside the primary ENI's, which is fewer than they would take."""
        return "m5.xlarge" if self.pools else "m5.large"


# The first two give addresses back at once, so that what one node returns soon turns up on another.
PROFILES = (
    Profile(
        44,
        {"warm_ip_target": 3, "cooldown": 0, "ip_families": ["ipv4", "ipv6"]},
        {"front": {"mode": "auto", "warm_ip_target": 2}, "payments": {"mode": "prefix"}},
    ),
    Profile(70, {"mode": "prefix", "warm_prefix_target": 1, "cooldown": 1, "use_primary_eni": False}),
    Profile(40, {"mode": "auto", "cooldown": 1, "ip_families": ["ipv6", "ipv4"]}, has_reserved_addresses=False),
    Profile(30, {"warm_ip_target": 3, "cooldown": 0}, {"front": {}, "payments": {"warm_ip_target": 1}, BARRED: {}}),
)


class Workload:
    def __init__(self, node, profile, ledger, traffic, subnets, pools, entries, seed, environment):
        self.node, self.ledger, self.traffic, self.subnets, self.pools = node, ledger, traffic, subnets, pools
        self.pool_options = profile.pools
        self.served = [DEFAULT, *(name for name in profile.pools if name != BARRED)]
        self.entries = [each for each in entries if each.pool in self.served and profile.has_reserved_addresses]
        self.settings = profile.settings
        self.has_its_settings = True  # false while the last play that changed them has failed
        self.was_refused = False
        self.has_left_its_subnet = False  # whether any settings have named only other subnets
        self.staged_problems = set()  # causes that the pool lists for some minutes after their fault has ended
        self.enough = threading.Event()
        self._profile, self._environment = profile, environment
        self._chance = random.Random(f"{seed} {node.name}")
        self._numbers = itertools.count()
        self._power = threading.Lock()
        self._boots = 0

    def install(self):
        self.node.put("/etc/systemd/system/small-disk.service", _SMALL_DISK)
        self.node.sh("systemctl enable --now small-disk")
        self.node.unlock_clock()
        if BARRED in self.pool_options:
            self.pools.limit(self.node)
        elif self.entries:
            self.node.add_policies("elastic-ip")
        self.play("site")

    def play(self, name, **options):
        settings = {f"vpcnet_{key}": value for key, value in self.settings.items()}
        if self.pool_options:
            settings["vpcnet_pools"] = self.pools.declare(self.pool_options)
        if self.entries:
            settings["vpcnet_reserved_addresses"] = [each.declared for each in self.entries]
        settings |= options.pop("vars", {})
        return self.node.play(f"vpcnet.cni.{name}", vars=settings, env=self._environment, **options)

    def reboot(self):
        """In the middle of a batch. For the agent, the power goes when it is stopped by the signal."""
        with self._power:
            self._boots += 1
            self.node.sh(f"systemctl kill -s STOP vpcnet-agent; rm -rf {SAVED}; cp -a {STATE} {SAVED}")
            self.ledger.ended(self.node.name, self.ledger.live(self.node.name))
            self.node.reboot()

    def shift_clock(self, seconds):
        with self._power:
            self.node.shift_clock(seconds)

    def churn(self):
        """Grow or shrink to one size and mix of pools after another, replacing containers all the way."""
        while not self.enough.is_set():
            size = self._chance.choice([2, self._profile.most, self._chance.randint(2, self._profile.most)])
            weights = [self._chance.choice([1, 1, 12]) for _pool in self.served]
            for _batch in range(self._chance.randint(3, 8)):
                if not self.enough.is_set():
                    self._batch(size, weights, random.Random(self._chance.random()))

    def start(self, pools):
        """One container for each entry. Returns how many have started."""
        before = len(self.ledger.live(self.node.name))
        self._carry_out([_call("ADD", self._name(pool)) for pool in pools], [], self._boots)
        return len(self.ledger.live(self.node.name)) - before

    def stop(self, names):
        self.ledger.ended(self.node.name, names)
        self.node.cni_many([_call("DEL", name) for name in names])
        self._delete_namespaces(names)

    def start_reserved(self, entry, chance):
        """Returns the container's name, which the ledger has if it has started."""
        name = self._name(entry.pool)
        self.ledger.asking[name] = entry.address
        with self._power:
            boots = self._boots
            answers.make_namespaces(self.node, [name])
        self._carry_out([entry.call(name, chance)], [], boots)
        return name

    def stop_reserved(self, name):
        with self._power:
            boots = self._boots
            self.ledger.ended(self.node.name, [name])
        self._carry_out([_call("DEL", name)], [name], boots)

    def _name(self, pool):
        return f"{self.node.name}-{pool}-{next(self._numbers)}"

    def _batch(self, size, weights, chance):
        with self._power:
            boots = self._boots
            live = [name for name in self.ledger.live(self.node.name) if name not in self.ledger.asking]
        leaving = chance.sample(live, min(len(live), max(len(live) - size, 0) + chance.randint(2, 10)))
        coming = chance.choices(self.served, weights, k=max(0, min(16, size - len(live) + len(leaving))))
        if BARRED in self.pool_options and chance.random() < 0.2:
            coming.append(BARRED)
        self.ledger.ended(self.node.name, leaving)
        # One in a hundred dies with no DEL.
        calls = [_call("ADD", self._name(pool)) for pool in coming]
        calls += [_call("DEL", name) for name in leaving if chance.random() > 0.01]
        self._carry_out(calls, leaving, boots)

    def _carry_out(self, calls, leaving, boots):
        asked_at = time.monotonic()
        try:
            results = self.node.cni_many(calls)
            with self._power:
                if boots != self._boots:
                    return
                failed = [call.id for call, result in zip(calls, results) if not self._note(call, result, asked_at)]
            if self.pool_options:
                self._check_pools({call.id for call in calls})
            if failed:
                self.node.cni_many([_call("DEL", name) for name in failed])
                self.enough.wait(0.5)
            self._delete_namespaces({*leaving, *failed})
        except (CommandError, ValueError):
            with self._power:
                if boots == self._boots:
                    raise

    def _note(self, call, result, asked_at):
        if result.ok and call.verb == "ADD":
            self.ledger.started(self.node.name, call.id, _pool_in(call.id), result.addresses, asked_at)
        elif not result.ok:
            cause = _cause(result) or (self._cause_for_reserved(result) if call.id in self.ledger.asking else None)
            if cause is None or (call.verb == "DEL" and cause != "agent killed"):
                self.ledger.breach(f"{call.verb} of {call.id} failed: {result.stdout.strip()} {result.stderr.strip()}")
            elif call.verb == "ADD":
                self.ledger.refused(cause)
                self.was_refused = True
                if self.pool_options and _pool_in(call.id) != BARRED and call.id not in self.ledger.asking:
                    self.ledger.went_without(self.node.name, _pool_in(call.id))
        return result.ok

    def _cause_for_reserved(self, result):
        known = dict.fromkeys(("has it", "move is not allowed"), "reserved address held elsewhere")
        known["UnauthorizedOperation"] = "reserved address refused by IAM"
        if self.has_left_its_subnet:
            known["in no subnet of the pool's ENIs"] = "reserved address of another subnet"
        return next((cause for words, cause in known.items() if words in result.stdout), None)

    def _check_pools(self, names):
        holders, enis = [each for each in self.ledger.holders() if each.name in names], self.node.enis()
        for holder in holders:
            misfit = self.pools.misfit(_pool_in(holder.name), holder.address, enis)
            if misfit and not self.ledger.is_robbed(holder):
                self.ledger.breach(f"{holder.name} has {holder.address}, but {misfit}")

    def _delete_namespaces(self, names):
        self.node.run(["ip", "-force", "-batch", "-"], input="".join(f"netns delete {name}\n" for name in names))


def _pool_in(name):
    return name.split("-")[1]


def _call(verb, name):
    pool = _pool_in(name)
    return CniCall(verb, name, network="vpcnet" if pool == DEFAULT else pool)


def _cause(result):
    """None for a failure that no fault accounts for."""
    if reason := re.search(r"no address is ready \((\w+)\)", result.stdout):
        return reason[1]
    known = {
        "did not answer": "agent killed",
        "is damaged": "store damaged",
        "pool.db: [Errno 2]": "store damaged",
        "store is not ready": "store damaged",
        "free space": "disk full",
    }
    return next((cause for words, cause in known.items() if words in result.stdout), None)
