"""What an observation gets: the node with the history, after one step's play."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

from integration.histories import relay, views
from integration.histories.steps import POOL, Step
from integration.histories.subject import Subject
from vpclab.testing.plays import Play


@dataclass(frozen=True)
class Marks:
    """How long the logs were at some moment."""

    calls: int
    of_node: int
    of_controller: int

    @classmethod
    def now(cls, subject):
        return cls(len(subject.world.lab.call_log()), *map(len, _relayed(subject)))


def _relayed(subject):
    return relay.calls_in(subject.node.file(relay.LOG)), relay.calls_in(subject.world.folder / "relay.log")


@dataclass
class Scene:
    subject: Subject
    step: Step
    play: Play  # `site`, and the audit if the node has an agent
    before_play: Marks
    after_play: Marks
    folder: Path  # the play's own, and its working directory

    @property
    def node(self):
        return self.subject.node

    @functools.cached_property
    def _of_each_kind(self):
        return self.subject.one_of_each_kind(self.subject.probes)

    @property
    def containers(self):
        """A new container of each kind of ENI that serves, with that ENI as EC2 describes it."""
        return list(self._of_each_kind.values())

    @property
    def pool_enis(self):
        """Those that serve a new container."""
        return [eni for kind, (_container, eni) in self._of_each_kind.items() if kind == POOL]

    @functools.cached_property
    def views(self):
        """What those containers have, and what they reach."""
        return views.of(self.node, [container for container, _eni in self.containers])

    @property
    def held(self):
        """How many IPv4 addresses EC2 has for the default pool."""
        blocks = [block for eni in self.subject.default_enis() for block in self.subject.blocks_of(eni)]
        return sum(block.num_addresses for block in blocks if block.version == 4)

    def start(self, count=1, **options):
        """Further containers, which end with the step. Those that are refused are left out."""
        started = self.subject.start(self.step, count, **options)
        self.subject.probes += started
        return started

    def start_until_refused(self, count):
        started = self.start(count)
        assert self.subject.refusals, f"all of {count} further containers have started"
        return started

    def stop(self, containers):
        self.subject.stop(containers)
        self.subject.probes = [each for each in self.subject.probes if each not in containers]

    def calls(self, caller, since):
        return [call for call in self.node.lab.call_log()[since.calls :] if call["caller"] == caller]

    @property
    def relayed_from_node(self):
        return _relayed(self.subject)[0][self.before_play.of_node :]

    @property
    def relayed_since_play(self):
        """The agent's calls."""
        return _relayed(self.subject)[0][self.after_play.of_node :]

    @property
    def relayed_from_controller(self):
        return _relayed(self.subject)[1][self.before_play.of_controller :]

    @property
    def report(self):
        folder = self.folder / self.subject.resolve(self.step["audit_dir"] or "vpcnet-audit")
        return json.loads((folder / "audit.json").read_text())
