"""What a node rightly keeps of its past. Each entry says why a fresh node may differ there."""

import re


def _earlier(step):
    while step := step.previous:
        yield step


def _former_plugin_dirs(step):
    """A runtime calls the plugins of the folder that it started with, also for a running container's DEL."""
    now, *before = (each["cni_bin_dir"] or "/opt/cni/bin" for each in (step, *_earlier(step)))
    for folder in set(before) - {now}:
        yield rf"(/etc/vpcnet/taken.json: .files.)?{folder}/vpcnet"
        yield f'/opt/vpcnet/plugin-dirs.json: .* "{folder}"'


def _former_ipv6(step):
    if "ipv6" not in step.families and any("ipv6" in each.families for each in _earlier(step)):
        # Another program may have come to rely on forwarding, so only `remove` or a reboot turns it off.
        yield r"net\.ipv6\.conf\..*\.(forwarding|accept_ra|accept_dad) = "
        yield "ip -6: anycast "
        # The guards stay for as long as a stale read of EC2 could still show a prefix that has gone back.
        yield "nft table ip6 vpcnet "
        yield r"ip -6: 40[015]: from all "  # and so do the rules between pools


def removed_pools(step):
    return {name for each in _earlier(step) for name in each["pools"] or ()} - set(step["pools"] or ())


def _networks_of_removed_pools(step):
    """A runtime needs a container's network to end it."""
    for name in removed_pools(step):
        yield rf".*\b{name}\b"
        yield ".*vpcnet-no-default"
        yield r"/etc/vpcnet/runtimes.json: (-rw|\.format|\.docker = \[\]|\.files = \{\})"


def is_right(step, line, has_residents=False):
    # The folders that we have made are left to `remove`, since others may put files there.
    patterns = [r"/etc/vpcnet/taken.json: \.folders", *_former_plugin_dirs(step), *_former_ipv6(step)]
    if has_residents:
        patterns += _networks_of_removed_pools(step)
    return any(re.match(pattern, line) for pattern in patterns)
