#!/usr/bin/python3 -IS
"""Runs on a lab node: call chains of CNI plugins as a runtime does, and print how long they took as JSON.

Usage: timer.py TASK < arguments.json
"""

import importlib.machinery
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

CNI_PATH = "/opt/cni/bin:/usr/lib/cni"
NUMBERS = itertools.count()


class Container:
    def __init__(self, conflist, container_id=None):
        self.id = container_id or f"b{os.getpid()}-{next(NUMBERS)}"
        self.shared = {"cniVersion": conflist["cniVersion"], "name": conflist["name"]}
        self.plugins = [(shutil.which(each["type"], path=CNI_PATH), each) for each in conflist["plugins"]]

    def variables(self, verb):
        names = {"COMMAND": verb, "CONTAINERID": self.id, "NETNS": f"/run/netns/{self.id}", "IFNAME": "eth0"}
        return {"CNI_PATH": CNI_PATH, **{f"CNI_{name}": value for name, value in names.items()}}

    def call(self, verb):
        """The seconds that the whole chain took."""
        started = time.perf_counter()
        for program, plugin in self.plugins[:: -1 if verb == "DEL" else 1]:
            config = json.dumps({**plugin, **self.shared}).encode()
            done = subprocess.run([program], input=config, env=self.variables(verb), stdout=subprocess.PIPE)
            if done.returncode:
                raise RuntimeError(f"{verb} of {program} failed: {done.stdout.decode()}")
            if verb == "ADD":
                self.shared["prevResult"] = json.loads(done.stdout)
        return time.perf_counter() - started


def namespaces(verb, containers):
    commands = "".join(f"netns {verb} {each.id}\n" for each in containers)
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)


@contextmanager
def made(conflists):
    containers = [Container(each) for each in conflists]
    namespaces("add", containers)
    try:
        yield containers
    finally:
        namespaces("delete", containers)


def one_by_one(chains, rounds, pause):
    """The chains take turns. `pause` keeps what one leaves to the kernel or its agent out of the next one's time."""
    names = [name for turn in range(rounds) for name in list(chains)[:: -1 if turn % 2 else 1]]
    times = {name: {"ADD": [], "DEL": []} for name in chains}
    with made(chains[name] for name in names) as containers:
        for verb in ("ADD", "DEL"):
            for name, container in zip(names, containers):
                time.sleep(pause)
                times[name][verb].append(container.call(verb))
    return times


def in_and_out(conflist, rounds, pause):
    """Each container ends before the next starts, so they can ask for the same port."""
    times = {"ADD": [], "DEL": []}
    with made([conflist] * rounds) as containers:
        for container, verb in itertools.product(containers, times):
            time.sleep(pause)
            times[verb].append(container.call(verb))
    return times


def chained(main, plugins, rounds, pause):
    """The plugins take turns, each after the chain `main`, whose time is left out."""
    times = {name: {"ADD": [], "DEL": []} for name in plugins}
    for _turn in range(rounds):
        for name, plugin in plugins.items():
            with made([main]) as (container,):
                container.call("ADD")
                alone = Container({**main, "plugins": [plugin]}, container.id)
                alone.shared = container.shared
                for verb in ("ADD", "DEL"):
                    time.sleep(pause)
                    times[name][verb].append(alone.call(verb))
                container.call("DEL")
    return times


def all_at_once(conflist, count):
    with made([conflist] * count) as containers, ThreadPoolExecutor(count) as threads:
        started = time.perf_counter()
        list(threads.map(lambda each: each.call("ADD"), containers))
        seconds = time.perf_counter() - started
        list(threads.map(lambda each: each.call("DEL"), containers))
    return seconds


def fill(conflist, count):
    """Starts that come at once and stay. As a runtime does, each tries a failed ADD again after a second."""
    containers = [Container(conflist) for _ in range(count)]
    namespaces("add", containers)

    def start(container):
        failures = 0
        while True:
            with suppress(RuntimeError):
                container.call("ADD")
                return failures
            failures += 1
            time.sleep(1)

    with ThreadPoolExecutor(count) as threads:
        started = time.perf_counter()
        failed = sum(threads.map(start, containers))
        return {"seconds": time.perf_counter() - started, "failed": failed, "ids": [each.id for each in containers]}


def stop(conflist, ids):
    containers = [Container(conflist, each) for each in ids]
    with ThreadPoolExecutor(len(ids)) as threads:
        list(threads.map(lambda each: each.call("DEL"), containers))
    namespaces("delete", containers)


def churn(conflist, pairs, lanes):
    """ADD and DEL pairs, each with a new container id. The plugin's code runs in this process, which saves minutes."""
    client = importlib.machinery.SourceFileLoader("client", shutil.which("vpcnet", path=CNI_PATH)).load_module()

    def lane(container):
        namespace = os.open(f"/run/netns/{container.id}", os.O_RDONLY)
        config = json.dumps({**container.plugins[0][1], **container.shared}).encode()
        for number, verb in itertools.product(range(pairs // lanes), ("ADD", "DEL")):
            variables = {**container.variables(verb), "CNI_CONTAINERID": f"{container.id}-{number}"}
            request = "".join(f"{name}={value}\0" for name, value in variables.items()).encode() + b"\0\0" + config
            reply = client.call(request, [namespace], client.TIMEOUT)
            if not reply.startswith(b"0"):
                raise RuntimeError(f"{verb} failed: {reply.decode()}")
        os.close(namespace)

    with made([conflist] * lanes) as containers, ThreadPoolExecutor(lanes) as threads:
        list(threads.map(lane, containers))


def commands(by_name, rounds, pause):
    """Whole programs, from start to exit, taking turns."""
    times = {name: [] for name in by_name}
    for name in (name for turn in range(rounds) for name in list(by_name)[:: -1 if turn % 2 else 1]):
        time.sleep(pause)
        started = time.perf_counter()
        subprocess.run(by_name[name], check=True)
        times[name].append(time.perf_counter() - started)
    return times


if __name__ == "__main__":
    tasks = (one_by_one, in_and_out, chained, all_at_once, fill, stop, churn, commands)
    task = {each.__name__: each for each in tasks}[sys.argv[1]]
    json.dump(task(**json.load(sys.stdin)), sys.stdout)
