"""The table of variables, which the folder `variables` fills, and the roles' specs that it must match."""

from collections.abc import Callable
from dataclasses import dataclass

import yaml
from vpclab import layout

VARIABLES = {}


def always(_step):
    return True


@dataclass(frozen=True)
class Variable:
    name: str
    values: tuple
    # observe(scene, value) asserts that the value is in effect. It gets None in the step that takes the variable out.
    observe: Callable | None = None
    # Whether a step may have the variable as it has it. The draw takes it out of any other.
    needs: Callable = always
    # Whether the effect can be seen in a step. The observation is made in no other.
    shows: Callable = always
    # It concerns containers, so it must be seen on one of the primary ENI and on one of a pool ENI.
    on_containers: bool = False
    # "rest": before any new container starts. "work": while they run. "limit": last, since it disturbs the node.
    moment: str = "work"
    # prepare(subject, step) gives a node what the variable is about, before each play.
    prepare: Callable | None = None
    why_one_value: str = ""
    why_unobserved: str = ""


def variable(name, *values, **options):
    """Decorates the observation."""

    def enter(observe):
        assert name not in VARIABLES, f"{name} has two entries"
        VARIABLES[name] = Variable(name, values, observe, **options)
        return observe

    return enter


def unobserved(name, *values, why, **options):
    variable(name, *values, why_unobserved=why, **options)(None)


def declared(roles=layout.CHECKOUT / "roles"):
    """The names of all roles' variables. One that has sub-options stands for those."""
    names = set()
    for path in roles.glob("*/meta/argument_specs.yml"):
        for entry_point in yaml.safe_load(path.read_text())["argument_specs"].values():
            names.update(_leaves(entry_point.get("options") or {}))
    return {name.removeprefix("vpcnet_") for name in names}


def _leaves(options, prefix=""):
    for name, option in options.items():
        if option.get("options") and option.get("type") == "dict":
            yield from _leaves(option["options"], f"{prefix}{name}.")
        else:
            yield prefix + name


def gaps(names, variables):
    """What keeps the table from covering these names."""
    found = [f"vpcnet_{name} has no entry in tests/integration/histories/variables" for name in names - set(variables)]
    for name, one in variables.items():
        if name not in names:
            found.append(f"no role has vpcnet_{name}")
        if len(one.values) < (1 if one.why_one_value else 2):
            found.append(f"vpcnet_{name} needs two values")
        if not one.observe and not one.why_unobserved:
            found.append(f"vpcnet_{name} has no observation")
    return sorted(found)
