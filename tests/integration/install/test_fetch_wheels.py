"""The playbook fetch_wheels. In a lab, pip finds only the wheels that `make setup` has fetched."""

import platform

import pytest

pytestmark = pytest.mark.extended

FETCH = "vpcnet.cni.fetch_wheels"
NO_PIP = {"PIP_FIND_LINKS": "/nowhere"}


def wanted(folder, **more):
    return {"vpcnet_wheel_dir": str(folder), "vpcnet_wheel_cpus": platform.machine(), **more}


def test_a_folder_that_it_has_filled_serves_a_controller_without_an_index(lab, node, tmp_path):
    folder = tmp_path / "our wheels"
    variables = wanted(folder, vpcnet_wheel_pythons="3.11, 3.13")
    assert lab.play(FETCH, vars=variables, check=True).changed and not folder.exists()
    assert lab.play(FETCH, vars=variables).changed
    assert not lab.play(FETCH, vars=variables, env=NO_PIP).changed

    damaged, own = min(folder.iterdir()), folder / "notes.txt"
    whole = damaged.read_bytes()
    for path in (damaged, own):
        path.write_text("text")
    assert "got 1 new wheels" in lab.play(FETCH, vars=variables).output
    assert (damaged.read_bytes(), own.read_text()) == (whole, "text")

    offline = NO_PIP | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    node.play("vpcnet.cni.site", vars={"vpcnet_wheel_dir": str(folder)}, env=offline)
    assert lab.ping(node.add())


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"vpcnet_wheel_dir": None}, "name the folder"),
        ({"vpcnet_wheel_dir": "/dev/null/wheels", "vpcnet_wheel_pythons": "3.11"}, "/dev/null/wheels"),
        ({"vpcnet_wheel_pythons": ["3.11", 3.10]}, "put it in quotes"),
        ({"vpcnet_wheel_pythons": "3.11,3.8"}, "choose from 3.9, 3.10"),
        ({"vpcnet_wheel_pythons": []}, "choose from 3.9, 3.10"),
        ({"vpcnet_wheel_cpus": "riscv64"}, "choose from x86_64, aarch64"),
    ],
)
def test_a_mistake_is_named_before_anything_is_fetched(lab, tmp_path, given, cause):
    refused = lab.play(FETCH, vars=wanted(tmp_path / "wheels") | given, may_fail=True)
    assert cause in refused.failed[0].result["msg"] and not (tmp_path / "wheels").exists()
