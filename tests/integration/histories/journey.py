"""Takes a node through a history, and after each step compares it with a fresh node of that step's inventory."""

import contextlib
import re
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from integration.histories import promises, remains, state
from integration.histories.draw import is_observed
from integration.histories.events import EVENTS
from integration.histories.findings import ONLY_FRESH, ONLY_WITH_HISTORY, Findings
from integration.histories.scene import Marks, Scene
from integration.histories.subject import Subject
from integration.histories.table import VARIABLES
from integration.nodes import no_packet_lost

_SITE = "vpcnet.cni.site"


def travel(world, history, only_compare=False):
    journey = _Journey(world, history, only_compare)
    for step in history.steps:
        try:
            journey.take(step)
        except AssertionError as error:  # later steps would say nothing
            journey.findings.add(step, "the end of the history", _described(error))
            break
    return journey.findings


def _described(error):
    """Without pytest's account of where each value came from, which has whole scenes in it."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    lines = [line for line in str(error).splitlines() if not re.match(r" *\+ +(where|and) ", line)]
    return " ".join([f"{Path(place.filename).name}:{place.lineno}:", *map(str.strip, lines)])


def _each(subjects, action):
    with ThreadPoolExecutor() as threads:
        return list(threads.map(action, subjects))


class _Journey:
    def __init__(self, world, history, only_compare):
        self._world, self._history, self._only_compare = world, history, only_compare
        self.findings = Findings(history)
        self._veteran = Subject(world, history.steps[0])

    def take(self, step):
        veteran = self._veteran
        with self._pinging(step):
            for name in step.events:
                EVENTS[name](veteran, step)
            subjects = [veteran] if step.is_first else [veteran, Subject(self._world, step)]
            scene = self._apply(step, subjects)
            if step.has_agent:
                _each(subjects, Subject.settle)
            self._observe(scene, "rest")
            if step.is_last and not self._only_compare:
                self._repeat(scene)
            if step.serving:
                _each(subjects, lambda subject: (subject.start_probes(step), subject.settle()))
                self._check_serving(step)
                self._compare(step, subjects)
                self._observe(scene, "work")
        self._finish(scene, subjects)

    def _apply(self, step, subjects):
        veteran, kept = self._veteran, step["exclude_addresses"] == step.before("exclude_addresses")
        self._world.note_free_addresses(but_not=[step["exclude_addresses"]] * kept)
        for subject in subjects:
            subject.declare(step)
            for one in VARIABLES.values():
                if one.prepare:
                    one.prepare(subject, step)
        folder = Path(tempfile.mkdtemp(dir=self._world.folder))
        check = None if self._only_compare else self._play(step, folder, _SITE, limit=veteran.node, check=True)
        plays = [{"import_playbook": _SITE}]
        if is_audited := step.has_agent and not self._only_compare:
            plays.append({"import_playbook": "vpcnet.cni.audit", "vars": {"vpcnet_hosts": veteran.node.name}})
        before = Marks.now(veteran)
        play = self._play(step, folder, plays)
        scene = Scene(veteran, step, play, before, Marks.now(veteran), folder)
        if check:
            self._note(step, "check mode", promises.mispredictions(check, play, veteran.node, step))
        if is_audited:
            self._note(step, "audit", promises.audit_findings(scene))
        return scene

    def _play(self, step, folder, playbook, **options):
        environment = self._world.environment
        if step.is_first and not step.lacks("wheel_dir", "wheel_index_url"):  # leave it no other source
            environment = environment | {"XDG_CACHE_HOME": folder / "cache", "PIP_FIND_LINKS": ""}
        with contextlib.chdir(folder):
            play = self._world.lab.play(playbook, env=environment, may_fail=True, **options)
        failures = list(promises.failures(play))
        assert not failures, f"with {options}: {'; '.join(failures)}"
        return play

    def _repeat(self, scene):
        lab, node = self._world.lab, self._veteran.node
        before = lab.writes(node) + lab.writes("controller")
        play = self._play(scene.step, scene.folder, _SITE, limit=node)
        self._note(scene.step, "second site", (f"'{task.name}' changed" for task in play.changed))
        writes = lab.writes(node) + lab.writes("controller") - before
        scene.after_play = Marks.now(self._veteran)
        self._note(scene.step, "second site", (f"it called {action}" for action in writes))

    def _check_serving(self, step):
        veteran = self._veteran
        self._note(step, state.NEW_CONTAINERS, (f"one was refused: {refusal}" for refusal in veteran.refusals))
        if (kinds := set(veteran.one_of_each_kind(veteran.probes))) != set(step.serving):
            self.findings.add(step, state.NEW_CONTAINERS, f"they are on {sorted(kinds)}, not on {list(step.serving)}")

    def _compare(self, step, subjects):
        """A difference must show twice, the second time with more patience, since a node may be at work or slow."""
        if len(subjects) == 1:
            return
        if self._differences(step, subjects, wait=0.5):
            _each(subjects, Subject.settle)
            for part, text, side in self._differences(step, subjects, wait=3):
                self.findings.add(step, part, text, side)

    def _differences(self, step, subjects, wait):
        ours, fresh = _each(subjects, lambda subject: state.of(subject, step, wait, not self._veteran.residents))
        sides = ((ours, fresh, ONLY_WITH_HISTORY), (fresh, ours, ONLY_FRESH))
        return [
            (part, text, side)
            for part in ours
            for one, other, side in sides
            for text in sorted(one[part] - other[part])
            if not remains.is_right(step, text, has_residents=bool(self._veteran.residents))
        ]

    def _observe(self, scene, moment):
        for one in () if self._only_compare else VARIABLES.values():
            if one.moment == moment and is_observed(one, scene.step):
                with self._noting(scene.step, f"vpcnet_{one.name}"):
                    one.observe(scene, self._veteran.resolve(scene.step[one.name]))

    def _finish(self, scene, subjects):
        """Containers end, but for those that the next step wants running."""
        step, veteran, steps = scene.step, self._veteran, self._history.steps
        stay = not step.is_last and steps[steps.index(step) + 1].has_residents
        if veteran.residents and not stay:
            veteran.stop(veteran.residents)
            veteran.residents = []
            if step["refill"] == "controller" or remains.removed_pools(step):
                self._play(step, scene.folder, _SITE)
            _each(subjects, Subject.settle)
            self._compare(step, subjects)
        for fresh in subjects[1:]:
            fresh.node.terminate()
        if stay and not veteran.residents:
            veteran.residents = [each for each, _eni in veteran.one_of_each_kind(veteran.newcomers).values()]
        self._observe(scene, "limit")
        if step.serving and not step.is_last:
            veteran.stop([each for each in veteran.newcomers if each not in veteran.residents])
            veteran.settle()
        veteran.probes, veteran.members = [], {}

    def _note(self, step, part, texts):
        for text in texts:
            self.findings.add(step, part, text)

    @contextlib.contextmanager
    def _noting(self, step, part):
        try:
            yield
        except AssertionError as error:
            self.findings.add(step, part, _described(error))

    @contextlib.contextmanager
    def _pinging(self, step):
        """What goes wrong in the body is not taken for a lost packet."""
        with contextlib.ExitStack() as pings:
            for container in self._veteran.residents:
                for address in container.result.addresses:
                    pings.enter_context(no_packet_lost(self._world.lab, address))
            yield
            with self._noting(step, "running containers"):
                pings.close()
