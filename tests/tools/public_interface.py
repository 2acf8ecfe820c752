"""All that playbooks and programs may rely on, as one line for each fact. A later release must keep every line."""

import json
import re

import yaml

_FACETS = ("type", "elements", "default")


def of_collection(root, module_docs):
    """`root` is the collection's folder, and `module_docs` what ansible-doc says of its modules."""
    for name, page in module_docs.items():
        if not name.startswith("_"):
            yield from _entries(f"module {name} option ", page["doc"].get("options"))
            yield from _entries(f"module {name} returns ", page["return"])
    for path in root.glob("roles/*/meta/argument_specs.yml"):
        for entry, spec in yaml.safe_load(path.read_text())["argument_specs"].items():
            yield f"role {path.parts[-3]} {entry}"
            yield from _entries(f"role {path.parts[-3]} {entry} variable ", spec.get("options"))
    for name, spec in yaml.safe_load((root / "meta/playbook_specs.yml").read_text())["argument_specs"].items():
        yield from _entries(f"playbook {name} variable ", spec.get("options"))
    yield from (f"playbook {path.stem}" for path in root.glob("playbooks/[a-z]*.yml"))


def of_document(title, value):
    """The path of each key in a JSON document."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield f"{title}.{key}"
            yield from of_document(f"{title}.{key}", member)
    elif isinstance(value, list):
        for member in value:
            yield from of_document(f"{title}[]", member)


def of_commands(help_text):
    """`help_text(*words)` gives what `vpcnet WORDS --help` prints."""
    for command in re.findall(r"^    ([a-z][a-z-]+)", help_text(), re.MULTILINE):
        yield f"command {command}"
        yield from (f"command {command} {option}" for option in re.findall(r"--[a-z-]+", help_text(command)))


def of_metrics(text):
    yield from (f"metric {name} is a {kind}" for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", text, re.MULTILINE))
    for name, labels in re.findall(r"^(\w+)\{(.*)\}", text, re.MULTILINE):
        yield from (f"metric {name} label {label}" for label in re.findall(r'(\w+)="', labels))


def rule_names(manual):
    """From the first column of the manual's table of audit rules."""
    cells = re.findall(r"^\| (`[a-z_]+`(?:, `[a-z_]+`)*) \|", manual, re.MULTILINE)
    return sorted({name for cell in cells for name in re.findall("[a-z_]+", cell)})


def _entries(prefix, entries):
    for name, entry in (entries or {}).items():
        if name.startswith("_"):
            continue
        facets = {"type": "str", **{key: entry[key] for key in _FACETS if entry.get(key) is not None}}
        yield f"{prefix}{name} {json.dumps(facets)}" + " required" * entry.get("required", False)
        yield from (f"{prefix}{name} alias {alias}" for alias in entry.get("aliases", ()))
        yield from (f"{prefix}{name} choice {choice}" for choice in entry.get("choices", ()))
        nested = entry.get("suboptions") or entry.get("options") or entry.get("contains")
        yield from _entries(f"{prefix}{name}.", nested)
