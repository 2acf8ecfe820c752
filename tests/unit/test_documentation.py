"""What the documentation says of modules, roles and playbooks is what they do."""

import importlib
import re

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from tools import pool_role, reference

from ansible_collections.vpcnet.cni.plugins.module_utils._core.version import VERSION
from ansible_collections.vpcnet.cni.plugins.module_utils._glue import aws
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _variables

ROOT = reference.ROOT
MODULES = reference.module_names()
PUBLIC = [name for name in MODULES if not name.startswith("_")]


@pytest.fixture(scope="module")
def docs():
    return reference.module_docs()


class Built(Exception):
    pass


def construction(name):
    """What the module gives to AnsibleModule, or None for one that is only an action's documentation."""
    module = importlib.import_module(f"ansible_collections.vpcnet.cni.plugins.modules.{name}")
    if not hasattr(module, "main"):
        return None

    def record(argument_spec, **options):
        raise Built({"argument_spec": argument_spec, **options})

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Built) as caught:
        patch.setattr(module, "AnsibleModule", record)
        module.main()
    return caught.value.args[0]


def shape(options):
    return {
        name: {
            "type": option.get("type", "str"),
            "elements": option.get("elements"),
            "default": option.get("default"),
            "required": option.get("required", False),
            "choices": sorted(option.get("choices", ())),
            "aliases": sorted(option.get("aliases", ())),
            "options": shape(option.get("suboptions") or option.get("options") or {}),
        }
        for name, option in options.items()
    }


def public(options):
    return {name: option for name, option in options.items() if not name.startswith("_")}


def read(path):
    return yaml.safe_load((ROOT / path).read_text())


@pytest.mark.parametrize("name", MODULES)
def test_a_module_takes_what_it_documents(docs, name):
    built = construction(name)
    if built is None:
        assert (ROOT / f"plugins/action/{name}.py").exists()
        return
    assert shape(public(docs[name]["doc"].get("options", {}))) == shape(public(built["argument_spec"]))
    assert built["supports_check_mode"]


def as_spec(options):
    nested = {name: {**option, "options": as_spec(option["options"])} for name, option in options.items()}
    return {name: {key: value for key, value in option.items() if value} for name, option in nested.items()}


def calls(node, module):
    if isinstance(node, dict) and module in node:
        yield node[module] or {}
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from calls(child, module)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_module_has_return_values_and_examples_that_its_options_accept(docs, name):
    assert docs[name]["return"]
    options = shape(docs[name]["doc"].get("options", {}))
    examples = list(calls(yaml.safe_load(docs[name]["examples"]), f"vpcnet.cni.{name}"))
    assert examples
    for example in examples:
        templated = {key: {"type": "raw"} for key, value in example.items() if key in options and "{{" in str(value)}
        spec = {**as_spec(options), **templated}
        assert ArgumentSpecValidator(spec).validate(example).error_messages == []


def test_the_role_pool_offers_and_passes_every_option_of_warm_pool(docs):
    options = shape(public(docs["warm_pool"]["doc"]["options"]))
    offered = shape(reference.role_specs()["pool"]["options"])
    facets = ("type", "elements", "choices")
    assert {name: [option[facet] for facet in facets] for name, option in offered.items()} == {
        f"vpcnet_{name}": [option[facet] for facet in facets] for name, option in options.items()
    }
    (task,) = read("roles/pool/tasks/_configure.yml")
    assert task["vpcnet.cni.warm_pool"] == {name: f"{{{{ vpcnet_{name} | default(omit) }}}}" for name in options}


def test_the_role_pool_is_current(docs):
    for path, text in pool_role.files(docs).items():
        assert (ROOT / path).read_text() == text, "run `make docs`"


def test_the_action_group_holds_every_module_with_aws_options(docs):
    with_options = [name for name in PUBLIC if aws.ARGUMENTS.keys() & docs[name]["doc"].get("options", {})]
    assert sorted(read("meta/runtime.yml")["action_groups"]["aws"]) == with_options


@pytest.mark.parametrize("role", sorted(path.name for path in (ROOT / "roles").iterdir()))
def test_a_roles_defaults_are_those_of_its_spec(role):
    options = reference.role_specs()[role]["options"]
    file = f"roles/{role}/defaults/main.yml"
    defaults = (read(file) or {}) if (ROOT / file).exists() else {}
    assert {name: value for name, value in defaults.items() if value is not None} == {
        name: option["default"] for name, option in options.items() if option.get("default") is not None
    }


def test_roles_that_share_a_variable_agree_on_it():
    seen = {}
    for role, spec in reference.role_specs().items():
        for name, option in spec["options"].items():
            facets = (option.get("type", "str"), option.get("default"))
            assert seen.setdefault(name, facets) == facets, f"{name} in {role}"


def test_every_variable_that_is_used_or_written_about_is_declared():
    patterns = ("roles/*/tasks/*.yml", "playbooks/**/*.yml", "examples/**/group_vars/**/*.yml", "README.md")
    pages = [page for page in ROOT.glob("docs/*/*.md") if page.name != "metrics.md"]
    texts = [path.read_text() for path in (*pages, *(path for pattern in patterns for path in ROOT.glob(pattern)))]
    used = {name for text in texts for name in re.findall(r"(?<![\w.])vpcnet_[a-z_]*[a-z]\b", text)}
    assert used - {"vpcnet_core", "vpcnet_modules", "vpcnet_ports", "vpcnet_replies"} <= set(_variables.specs())


def test_every_playbook_is_described():
    assert set(reference.playbook_specs()) == {path.stem for path in ROOT.glob("playbooks/[a-z]*.yml")}


def test_the_version_is_the_same_everywhere():
    assert read("galaxy.yml")["version"] == VERSION
    assert VERSION in read("changelogs/changelog.yaml")["releases"]


def test_the_reference_is_current(docs):
    assert reference.on_disk() == reference.pages(docs), "run `make docs`"
