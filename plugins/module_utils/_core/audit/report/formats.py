"""A report for the terminal, for CI and for the browser. Names come from nodes and from AWS, and stay text in each."""

from __future__ import annotations

import itertools
import textwrap
from collections import Counter
from xml.etree import ElementTree

from ...listing import some_of
from ...pool.tags import DEFAULT_POOL
from ...terminal import printable, wrapped
from .. import rules
from ..symptoms import counted
from . import findings
from .audit_json import Document
from .findings import Finding

_NAMED_NODES = 3
_LONGEST = 600
_DETAILS = ("title", "message", "wanted", "found", "remedy", "pool", "account", "region", "instance_id", "fingerprint")


def summary(document: Document) -> list[str]:
    """Each rule once, with its first finding, so that the length does not grow with the fleet."""
    totals = document["totals"]
    nodes, found, addresses, theirs = totals["nodes"], totals["findings"], totals["addresses"], totals["aws_node"]
    lines = [
        f"Audit {'passed' if document['passed'] else 'FAILED'}: {counted(found['error'], 'error')}, "
        f"{counted(found['warning'], 'warning')}, {found['info']:,} informational, {found['waived']:,} waived",
        f"Nodes: {nodes['audited']:,} audited, {nodes['not_audited']:,} not audited, "
        f"{nodes['in_transition']:,} starting or ending",
        f"Addresses: {addresses['leased']:,} leased, {addresses['cooling']:,} cooling, {addresses['ready']:,} ready",
    ]
    lines += _pools(document)
    if theirs["nodes"]:
        lines.append(
            f"aws-node: {theirs['held']:,} held for {counted(theirs['pods'], 'pod')} on "
            f"{counted(theirs['nodes'], 'node')}; our pool would hold {theirs['projected']:,}"
        )
    live = (finding for finding in document["findings"] if not finding["waived"])
    for (severity, rule), group in itertools.groupby(live, lambda each: (each["severity"], each["rule"])):
        members = list(group)
        names = list(dict.fromkeys(_place(each) + _pool_note(each) for each in members))
        first = members[0]
        whose = f"{names[0]}: " if len(names) > 1 else ""
        lines += ["", *wrapped(f"{rule} on {some_of(names, _NAMED_NODES)}", f"{severity}: ")]
        lines += wrapped(whose + textwrap.shorten(printable(first["message"]), _LONGEST, placeholder=" ..."), "  ")
        lines += wrapped(first["remedy"], "  Remedy: ")
    return lines


def junit(document: Document) -> bytes:
    """A case for each node, and one for each finding. With fail_on never, CI is left to judge warnings and errors."""
    threshold = "warning" if document["fail_on"] == rules.NEVER else document["fail_on"]
    root = ElementTree.Element("testsuites", name="vpcnet.cni.audit")
    suite = ElementTree.SubElement(root, "testsuite", name="vpcnet.cni.audit", timestamp=document["generated_at"][:-1])
    for node in document["nodes"]:
        if node["status"] == "audited":
            ElementTree.SubElement(suite, "testcase", classname=printable(node["name"]), name="audited")
    tally = dict.fromkeys(("failure", "error", "skipped", "system-out"), 0)
    for finding in document["findings"]:
        name = printable(f"{finding['rule']} {finding['subject']}".strip() + _pool_note(finding))
        case = ElementTree.SubElement(suite, "testcase", classname=printable(_place(finding)), name=name)
        kind = _outcome(finding, threshold)
        tally[kind] += 1
        detail = ElementTree.SubElement(case, kind)
        detail.text = "\n".join(printable(f"{key}: {finding[key]}") for key in _DETAILS if finding[key])
        if finding["waived"]:
            detail.set("message", printable("waived until {until}: {reason}".format(**finding["waiver"])))
        elif kind != "system-out":
            detail.set("message", printable(finding["message"]))
    totals = {"tests": str(len(suite)), "failures": str(tally["failure"]), "errors": str(tally["error"])}
    root.attrib.update(totals)
    suite.attrib.update(totals, skipped=str(tally["skipped"]))
    ElementTree.indent(root, " ")
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _pools(document: Document) -> list[str]:
    """The fleet's leases by pool, if it has a named one."""
    leased: Counter[str] = Counter()
    for node in document["nodes"]:
        leased.update({name: pool.get("leased", 0) for name, pool in node["pools"].items()})
        if node.get("cni") == "vpcnet" and not node["pools"]:  # from a release without pools
            leased[DEFAULT_POOL] += node["leased"]
    if not leased.keys() - {DEFAULT_POOL}:
        return []
    return wrapped(", ".join(f"{name} {count:,}" for name, count in sorted(leased.items())), "Leased by pool: ")


def _pool_note(finding: Finding) -> str:
    return "" if finding["pool"] in (None, DEFAULT_POOL) else f" (pool {finding['pool']})"


def _place(finding: Finding) -> str:
    """A subnet's finding is not the fault of the node that it is listed under."""
    return str(finding["subject" if finding["rule"] == rules.SUBNET_LOW.name else "node"])


def _outcome(finding: Finding, threshold: str) -> str:
    if findings.fails(finding, threshold):
        return "error" if finding["category"] == "coverage" else "failure"
    return "skipped" if finding["waived"] or finding["rule"] == rules.NODE_IN_TRANSITION.name else "system-out"
