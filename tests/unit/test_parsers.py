"""Seeded properties of the parsers that we wrote: any input gives a value or our own error, and round trips hold."""

import json
import os
import socket
import struct
from contextlib import suppress
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from unit.strategies import (
    IDENTIFIERS,
    INTERFACES,
    POOL_OPTIONS,
    SCALARS,
    TEXT,
    documents,
    seeded,
    settings_of,
    spoiled,
)

from ansible_collections.vpcnet.cni.plugins.module_utils._core.bin import cni_plugin
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput, StoreError
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import model
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import OPTIONS
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes import plugin_calls, server
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes.cni import protocol
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store import settings_file
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store.records import CODEC

CONFIG = {"cniVersion": "1.1.0", "name": "vpcnet"}
VARIABLES = {"CNI_COMMAND": "ADD", "CNI_CONTAINERID": "c1", "CNI_NETNS": "/n", "CNI_IFNAME": "eth0"}


def request_or_error(variables, data):
    try:
        return protocol.parse_request(variables, data)
    except protocol.CniError as error:
        reply = json.loads(json.dumps(protocol.error_result(error, protocol.version_of(data))))
        assert reply["code"] in (1, 4, 6, 7) and reply["msg"] and isinstance(reply["cniVersion"], str)
        return None


@seeded
@given(st.binary() | spoiled(json.dumps(CONFIG).encode()))
def test_any_bytes_are_a_request_or_a_cni_error(data):
    if request := request_or_error(VARIABLES, data):
        assert request.config == json.loads(data)


@seeded
@given(
    st.dictionaries(st.sampled_from(sorted(VARIABLES)), TEXT | st.sampled_from(["DEL", "GC", "x" * 16]), max_size=1),
    st.dictionaries(st.sampled_from([*CONFIG, "cni.dev/valid-attachments"]), documents(), max_size=1),
)
def test_an_accepted_request_names_one_link_and_one_owner(variables, config):
    request = request_or_error(VARIABLES | variables, json.dumps(CONFIG | config).encode())
    if request and request.command != "GC":
        assert 0 < len(os.fsencode(request.ifname)) < 16
        assert f"{request.network}/{request.container_id}/{request.ifname}".count("/") == 2
    if request:
        with suppress(protocol.CniError):
            assert all(len(pair) == 2 for pair in request.valid_attachments())


@st.composite
def valid_calls(draw):
    """The variables and the config of a call, and the request that they make."""
    since = {"ADD": 0, "DEL": 0, "CHECK": 2, "GC": 4, "STATUS": 4}
    command = draw(st.sampled_from(sorted(since)))
    version = draw(st.sampled_from(["0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"][since[command] :]))
    config = {"cniVersion": version, "name": draw(IDENTIFIERS), "other": draw(documents())}
    given = {
        "CNI_CONTAINERID": draw(IDENTIFIERS),
        "CNI_NETNS": "/run/netns/" + draw(IDENTIFIERS),
        "CNI_IFNAME": draw(INTERFACES),
        "CNI_ARGS": draw(st.text("K=;", max_size=4)),
    }
    data = json.dumps(config, indent=draw(st.sampled_from([None, "\t"]))).encode()
    request = protocol.Request(command, version, config["name"], *given.values(), config)
    return {"CNI_COMMAND": command, **given}, data, request


@seeded
@given(valid_calls())
def test_a_valid_call_is_accepted_as_the_request_that_it_makes(call):
    variables, data, request = call
    assert protocol.parse_request(variables, data) == request


@seeded
@given(st.sets(st.tuples(IDENTIFIERS, INTERFACES), max_size=3), st.sampled_from(["valid-attachments", "attachments"]))
def test_the_attachments_that_gc_must_keep_are_all_read(pairs, key):
    listed = [{"containerID": container, "ifname": ifname} for container, ifname in pairs]
    data = json.dumps(CONFIG | {f"cni.dev/{key}": listed}).encode()
    assert protocol.parse_request({"CNI_COMMAND": "GC"}, data).valid_attachments() == pairs


@seeded
@given(st.lists(st.booleans(), min_size=60, max_size=68), TEXT)
def test_depth_counts_brackets_outside_strings_alone(layers, text):
    value = text
    for is_list in layers:
        value = [text, value] if is_list else {text: value}
    request = request_or_error(VARIABLES, json.dumps(CONFIG | {"x": value}).encode())
    assert (request is not None) == (1 + len(layers) <= 64)


TIMES = st.floats(0, 2e9)
OWNERS = st.builds(model.Owner, TEXT, TEXT, TEXT)
LEASES = st.builds(
    lambda owner, address, since: model.Lease("container" if owner.network else "named", owner, (address,), since),
    OWNERS,
    TEXT,
    TIMES,
)
POOLS = st.builds(
    lambda name, leases, cooling: model.NodeState(
        model.Identity(name, name, vpc_cidrs=(name,)), leases=leases, cooling=cooling
    ),
    TEXT,
    st.dictionaries(TEXT, LEASES, max_size=2),
    st.dictionaries(TEXT | st.sampled_from(["@", "items"]), TIMES, max_size=3),
)
WORDS = st.sampled_from(["@", "", "items", "Owner", "name", "Path"])


@seeded
@given(POOLS)
def test_a_pool_survives_the_codec(pool):
    assert CODEC.loads(CODEC.dumps(pool)) == pool


@seeded
@given(
    documents(WORDS, SCALARS | WORDS).map(json.dumps)
    | spoiled(CODEC.dumps({"a": model.Owner("b")}).encode()).map(lambda data: data.decode("latin-1"))
)
def test_the_codec_gives_a_value_that_it_can_write_again_or_a_value_error(text):
    with suppress(ValueError):
        value = CODEC.loads(text)
        assert CODEC.dumps(CODEC.loads(CODEC.dumps(value))) == CODEC.dumps(value)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("settings") / "pool.json"


PLAUSIBLE = st.sampled_from(["3", "no", "10.0.0.0/8", "prefix", "subnet-1", "/a.prom", ":80"])
SETTINGS = st.dictionaries(st.sampled_from([*OPTIONS, "version"]), PLAUSIBLE | documents(), max_size=2)


@settings(seeded, max_examples=200)
@given(SETTINGS.map(lambda options: json.dumps(options).encode()) | spoiled(b'{"version": 1, "cooldown": 5}'))
def test_a_settings_file_is_refused_by_name_or_means_the_same_when_saved_again(path, content):
    path.write_bytes(content)
    try:
        found = settings_file.load(path)
    except (InvalidInput, StoreError) as error:
        assert str(path) in str(error)
    else:
        path.write_text(json.dumps(found.as_options()))
        assert settings_file.load(path) == found


@seeded
@given(POOL_OPTIONS, st.sampled_from([{}, {"version": 1}]))
def test_a_valid_settings_file_is_accepted_with_its_values(path, options, version):
    path.write_text(json.dumps(version | options))
    assert settings_file.load(path) == settings_of(options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_read_the_same_however_an_editor_saved_them(path, encoding):
    path.write_bytes('{\r\n\t"cooldown": "5",\r\n\t"tags": {"team": "é"}\r\n}\r\n'.encode(encoding))
    assert settings_file.load(path) == settings_of({"cooldown": 5, "tags": {"team": "é"}})


@pytest.fixture(scope="module")
def exchange(tmp_path_factory):
    """Send bytes through the real client and server, and return what the agent's handler was given."""
    address = str(tmp_path_factory.mktemp("agent") / "s")
    calls = []

    def handle(call):
        calls.append((call.variables, call.config))
        call.reply()

    def send(data):
        assert cni_plugin.call(data, [], cni_plugin.TIMEOUT) == b"0"
        return calls.pop()

    class EveryoneIsRoot(struct.Struct):
        def unpack(self, data):
            return (0, 0, 0)

    with socket.socket(socket.AF_UNIX) as listener, pytest.MonkeyPatch.context() as patch:
        patch.setattr(cni_plugin, "SOCKET", address)
        patch.setattr(server, "_CREDENTIALS", EveryoneIsRoot("=iII"))
        listener.bind(address)
        listener.listen()
        serving = server.Server({listener: partial(plugin_calls.answer, handle, handle)})
        serving.start()
        yield send
        serving.stop(5)


VALUES = st.binary(max_size=12).map(lambda value: value.replace(b"\0", b"="))


@seeded
@given(st.dictionaries(st.sampled_from([b"CNI_ARGS", b"CNI_NETNS", b"CNI_"]), VALUES, min_size=1), spoiled(bytes(6)))
def test_variables_and_config_cross_the_socket_unchanged(exchange, variables, config):
    sent = b"".join(name + b"=" + value + b"\0" for name, value in variables.items()) + b"\0\0" + config
    assert exchange(sent) == ({os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()}, config)


@seeded
@given(st.binary(min_size=1) | spoiled(b"CNI_COMMAND=GC\0\0\0" + json.dumps(CONFIG).encode()))
def test_any_bytes_on_the_socket_are_a_request_or_a_cni_error(exchange, data):
    variables, config = exchange(data)
    assert data.endswith(config)
    if request := request_or_error(variables, config):
        assert f"CNI_COMMAND={request.command}".encode() in data


@seeded
@given(valid_calls())
def test_a_valid_call_on_the_socket_is_accepted_as_the_request_that_it_makes(exchange, call):
    variables, data, request = call
    sent = b"".join(os.fsencode(f"{name}={value}\0") for name, value in variables.items()) + b"\0\0" + data
    assert protocol.parse_request(*exchange(sent)) == request
