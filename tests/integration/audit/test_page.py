"""The jobs that people bring to audit.html, done in Chromium."""

import json
import re
from dataclasses import replace

import pytest
from tools import browser, sample_report
from tools.release_node import FIRST
from tools.sample_report import NOW, subnet
from unit.nodes_with_pools import Simulated

from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit import lease_lists, rules
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.checks import pool_state
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.records import Node, NodeObservation, Waiver
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.report import audit_json, formats
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.symptoms import Symptom
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _audit_files

pytestmark = pytest.mark.extended

FLEET = list(sample_report.observations(60))
MONTH = 30 * 24 * 3600
A4_TEXT_WIDTH = 703  # in CSS pixels, between the margins
HOSTILE = '</script><!--<script>document.title="x"</script><img src=x onerror=alert(1)>@SCRIPT@\\1 &amp; #a=b%'
# Every control, and every row, of the page.
STATE = """[...document.querySelectorAll("input, select, th, tbody tr, .pager span")].map(
    (each) => each.value ?? each.getAttribute("aria-sort") ?? each.textContent)"""
TOO_WIDE = """[...document.querySelectorAll("body *")].filter((each) => each.getBoundingClientRect().right > innerWidth
    || (each.matches("td") && each.scrollWidth > each.clientWidth + 1)).map((each) => each.outerHTML.slice(0, 80))"""


def built(observations=FLEET, subnets=None, fail_on="warning", now=NOW):
    subnets = [subnet(0), subnet(1), subnet(2, unseen=1420)] if subnets is None else subnets
    return audit_json.build(observations, subnets, {}, fail_on, now)


def node(name, *symptoms, leases=(), waivers=(), **fields):
    rest = {"kind": "container", "container_id": None, "eni": None, "since": None, "lost": False}
    listed = lease_lists.as_text(
        {"address": addresses[0], "addresses": addresses, "name": holder, **rest} for *addresses, holder in leases
    )
    return NodeObservation(
        Node(name, cni="vpcnet", leased=len(leases), leases=listed, **fields), symptoms, waivers=waivers
    )


def lost(address):
    return Symptom(rules.LEASE_ADDRESS_LOST, address, "assigned", "not assigned", message=f"EC2 took {address}.")


@pytest.fixture(scope="module")
def chromium():
    with browser.started() as started:
        yield started


@pytest.fixture
def show(chromium, tmp_path):
    def open_page(document, fragment="", **options):
        _audit_files.write(document, tmp_path)
        chromium.open(tmp_path / "audit.html", fragment, **options)
        return chromium

    yield open_page
    assert not chromium.complaints()


def column(page, section, name):
    return page.texts(f"#{section} td.of-{name} > :first-child")


def search(page, section, typed, name="node"):
    page.enter(f"#{section} input", typed)
    return column(page, section, name)


def answer(page):
    return " ".join(page.texts("#leases .answer > *"))


def focused(page, selector):
    return page.evaluate(f"document.activeElement.matches({json.dumps(selector)})")


def tab_to(page, selector):
    for _ in range(300):
        page.press("Tab")
        if focused(page, selector):
            return
    raise AssertionError(f"Tab never reaches {selector}")


NEIGHBOURS = [
    node("a", lost("10.0.17.8"), leases=[("10.0.17.8", "shop/cart")]),
    node("ab", lost("10.0.17.84"), leases=[("10.0.17.84", "shop/search"), ("110.0.17.8", "a")]),
]


@pytest.mark.parametrize(
    ("typed", "addresses"),
    [
        ("10.0.17.8", ["10.0.17.8"]),
        (" 10.0.17.8:443, ", ["10.0.17.8"]),
        ("10.0.17.84 10.0.17.8", ["10.0.17.8", "10.0.17.84"]),
        ("10.0.17.80/28", ["10.0.17.84"]),
        ("0.0.0.0/0", ["10.0.17.8", "10.0.17.84", "110.0.17.8"]),
        ("SHOP/ cart", ["10.0.17.8"]),
        ("node:a", ["10.0.17.8"]),
        ("10.0.17.9", []),
    ],
)
def test_a_lease_is_found_by_its_exact_address_a_cidr_or_a_name(show, typed, addresses):
    assert search(show(built(NEIGHBOURS)), "leases", typed, "address") == addresses


def test_an_ipv6_address_is_found_in_any_spelling_also_as_the_second_of_a_lease(show):
    both = node("both", lost("2001:db8::a:1"), leases=[("10.0.17.9", "2001:db8::a:1", "dual")])
    page = show(built([*NEIGHBOURS, both, node("only", leases=[("2001:db8::a:10", "lone")])]))
    for typed in ("2001:db8::a:1", "[2001:DB8:0:0:0:0:000a:1]:443,", "2001:db8::a:1/128"):
        assert search(page, "leases", typed, "holder") == ["dual"]
        assert answer(page).startswith("2001:db8::a:1 is held by dual on both")
        assert search(page, "findings", typed) == search(page, "nodes", typed) == ["both"]
    assert search(page, "leases", "::/0", "holder") == ["dual", "lone"]
    assert search(page, "leases", "0.0.0.0/0", "holder") == ["shop/cart", "dual", "shop/search", "a"]
    assert search(page, "leases", "2001:db8::a::1", "holder") == []
    assert answer(page) == "2001:db8::a::1 is not an IP address or CIDR."


def test_the_page_says_who_holds_an_address_or_why_it_cannot(show):
    page = show(built([*NEIGHBOURS, FLEET[7]]), "leases.q=10.0.17.8")
    assert answer(page) == "10.0.17.8 is held by shop/cart on a, as of 2026-12-23 04:26 UTC."
    page.enter("#leases input", "10.0.17.9")
    assert answer(page).startswith(
        "No lease in this report matches 10.0.17.9. The address lies in private-b. The leases of 1 node are not known"
    )
    page.enter("#leases input", "10.0.17.256")
    assert answer(page) == "10.0.17.256 is not an IP address or CIDR."


def test_a_container_is_found_by_its_long_or_its_short_id(show):
    document = built()
    lease = document["nodes"][3]["leases"][2]
    page = show(document)
    for typed in (lease["container_id"], lease["container_id"][:12]):
        assert search(page, "leases", typed, "address") == [lease["address"]]
    assert page.texts("#leases td.of-eni") == [lease["eni"]]


def test_every_section_takes_an_address_exactly(show):
    page = show(built(NEIGHBOURS))
    assert search(page, "findings", "10.0.17.8") == search(page, "nodes", "10.0.17.8") == ["a"]
    assert search(page, "subnets", "10.0.17.8", "subnet") == ["private-b · 10.0.16.0/21"]


def test_leases_that_were_left_out_are_not_called_missing(show, tmp_path):
    private = node("private", leases=[("10.0.17.9", "secret-project")], leases_left_out=True)
    reason = "The leases of 1 node were left out of this report, because vpcnet_audit_leases is false."
    assert answer(show(built([private]), "leases.q=10.0.17.9")) == reason
    assert answer(show(built([private, *NEIGHBOURS]), "leases.q=10.0.17.9")).endswith(reason)
    assert [path.name for path in tmp_path.iterdir() if "secret-project" in path.read_text()] == []


def test_the_url_holds_the_view_for_back_forward_reload_and_a_colleague(show):
    document = built(sample_report.observations(200, [Symptom(rules.MTU_DRIFT, "eth1", "9001", "1500")]))
    page = show(document)
    steps = [
        lambda: page.enter("#findings select[name=severity]", "warning"),
        lambda: page.enter("#findings select[name=rule]", "mtu_drift"),
        lambda: page.enter("#findings input", 'web-1 "eth1"'),
        lambda: page.click("#findings th.of-node button"),
        lambda: page.click("#findings .pager button:last-child"),
        lambda: page.click("#subnets th.of-subnet button"),
        lambda: page.click("#findings tbody a"),
        lambda: page.click("#nodes td.of-leased a"),
    ]
    states = [page.evaluate(STATE)]
    for step in steps:
        step()
        assert page.evaluate(STATE) not in states
        states.append(page.evaluate(STATE))
    for direction, expected in ((-1, states[-2::-1]), (1, states[1:])):
        for state in expected:
            page.go(direction)
            assert page.evaluate(STATE) == state
    page.click("nav a:last-child")
    page.reload()
    assert page.evaluate(STATE) == states[-1]
    show(document, page.evaluate("location.hash.slice(1)"))
    assert page.evaluate(STATE) == states[-1]
    assert page.evaluate("scrollY") > 0
    assert focused(page, "#nodes h2")


def test_a_typed_search_is_one_step_back_and_a_copied_link_keeps_it(show):
    page = show(built())
    tab_to(page, "#leases input")
    page.type("10.0.17.84")
    assert page.evaluate("document.querySelector('#findings tbody a').hash") == (
        "#nodes&leases.q=10.0.17.84&nodes.q=node%3Aweb-02"
    )
    page.go(-1)
    assert page.evaluate("[location.hash, document.querySelector('#leases input').value]") == ["", ""]


def test_a_url_from_another_report_shows_filters_and_rows_that_agree(show):
    page = show(built(), "findings.rule=agent_down&nodes.page=99&nodes.sort=colour&subnets.page=x&%zz")
    assert page.evaluate("document.querySelector('select[name=rule]').selectedOptions[0].text") == "agent_down (0)"
    assert page.texts(".pager span")[1:] == ["No finding matches.", "1\N{EN DASH}3 of 3", "51\N{EN DASH}60 of 60"]


def test_the_fullest_subnet_comes_first_and_is_no_fault_of_a_node(show):
    page = show(built())
    assert [name.split()[0] for name in column(page, "subnets", "subnet")] == ["private-c", "private-b", "private-a"]
    assert column(page, "subnets", "used")[0] == "93%, low"
    page.click("#subnets th.of-used button")
    assert column(page, "subnets", "subnet")[0].startswith("private-a")
    assert search(page, "findings", "subnet_low") == ["private-c"]
    assert "web-" not in page.texts("#findings tbody")[0]
    assert search(page, "findings", "node:web-03") == []
    assert search(page, "nodes", "node:web-03", "state") == ["as declared"]


def test_all_users_of_a_subnet_are_shown_and_what_cannot_be_seen_is_not_free(show):
    users = [{"kind": "pool", "name": f"f{number}", "enis": 2, "addresses": 20} for number in range(9)]
    page = show(built(subnets=[subnet(2, unseen=1420) | {"consumers": users}, subnet(0)]))
    assert page.texts("#subnets tbody tr:first-child li") == [
        *(f"Pool of fleet f{number} 20 addresses on 2 ENIs" for number in range(9)),
        "Not visible to this account 1,420 addresses",
    ]
    drawn = [
        [bool(page.texts(f"#subnets tbody tr:{row}-child .cells .{state}")) for state in ("free", "unknown")]
        for row in ("first", "last")
    ]
    assert drawn == [[False, True], [True, False]]


@pytest.mark.parametrize(
    ("fail_on", "advised"), [("warning", "as declared"), ("never", "as declared"), ("info", "1 finding")]
)
def test_a_node_is_green_only_when_it_is_fine(show, fail_on, advised):
    observations = [
        node("advised", Symptom(rules.COOLDOWN_SHORT, "", "120 s", "30 s")),
        node("clean"),
        node("waived", lost("10.0.0.9"), waivers=(Waiver("2999-01-01", rule="lease_address_lost"),)),
    ]
    page = show(built(observations, fail_on=fail_on))
    states = [advised, "as declared", "1 waived"]
    assert column(page, "nodes", "state") == states
    assert page.texts("#nodes .good") == [state for state in states if state == "as declared"]


def test_a_month_old_slice_shows_its_age(show):
    old = built(
        [node("old", leases=[("10.0.0.9", "cart")]), NEIGHBOURS[0]], [subnet(0, now=NOW - MONTH)], now=NOW - MONTH
    )
    page = show(audit_json.merge([old, built([node("new")], [])], "warning"), "leases.q=10.0.0.9")
    assert page.texts("#when")[0].startswith("2026-11-23 04:26 UTC to 2026-12-23 04:26 UTC")
    assert page.texts("#old")[0].startswith("The audit of 2 of 3 nodes is up to 30 days older")
    for section in ("leases", "findings", "subnets", "nodes"):
        assert page.texts(f"#{section} .old")[0] == "2026-11-23, 30 days older"
    page.click("#old a")
    assert column(page, "nodes", "node") == ["a", "old", "new"]
    assert column(page, "nodes", "state")[1:] == ["was as declared", "as declared"]
    assert len(page.texts("#nodes .good")) == 1


def test_a_slice_of_the_first_release_is_shown(show):
    old = json.loads((FIRST.fixtures / "audit.json").read_text())
    page = show(audit_json.merge([old], "warning"), "leases.q=10.0.0.9")
    assert page.texts(".message") == [
        "The cooldown is below the SYN timeout. The audit wanted 120 s or more, and found 1 s."
    ]
    assert answer(page).startswith("The leases of 1 node are not known")
    assert len(page.texts("#subnets .cells .free")) == 253


@pytest.mark.parametrize(
    ("section", "typed", "names"),
    [
        ("findings", "reboot twice", ["a"]),
        ("findings", "warning", ["a"]),
        ("findings", "error", ["b"]),
        ("findings", "waived", ["b"]),
        ("findings", "march window", ["b"]),
        ("findings", "ec2 took", ["b"]),
        ("nodes", "not audited", ["web-08"]),
        ("nodes", '"as declared"', ["c"]),
        ("nodes", "waived", ["b"]),
    ],
)
def test_search_matches_remedies_severities_states_reasons_and_messages(show, section, typed, names):
    observations = [
        node("a", Symptom(rules.MTU_DRIFT, "eth1", "9001", "1500", remedy="Reboot it twice.")),
        node("b", lost("10.0.0.9"), waivers=(Waiver("2999-01-01", "The March window", "lease_address_lost"),)),
        node("c"),
        replace(FLEET[7], symptoms=()),
    ]
    assert search(show(built(observations)), section, typed) == names


def printed(page, script):
    """What the script gives while the browser prints, and the number of sheets."""
    page.evaluate(f"addEventListener('beforeprint', () => {{ window.onPaper = {script}; }})")
    sheets = len(re.findall(rb"/Type /Page\b", page.pdf()))
    return page.evaluate("onPaper"), sheets


def test_a4_has_every_remedy_every_map_and_the_later_pages(show):
    symptom = Symptom(rules.MTU_DRIFT, "eth1", "9001", "1500", remedy="A long remedy. " * 60)
    document = built(sample_report.observations(60, [symptom]), map(subnet, range(8)))
    page = show(document, "findings.page=2", width=A4_TEXT_WIDTH, media="print", scheme="dark")
    before = page.evaluate(STATE)
    whole = """[".remedy", ".cells", "#nodes tbody tr"].map((selector) => [...document.querySelectorAll(selector)]
        .filter((each) => each.offsetHeight && each.scrollHeight <= each.clientHeight).length)"""
    (counts, too_wide), sheets = printed(page, f"[{whole}, {TOO_WIDE}]")
    assert (counts, too_wide) == ([len(document["findings"]), 8, 60], [])
    assert sheets > 10
    assert page.evaluate("getComputedStyle(document.querySelector('.cells i')).printColorAdjust") == "exact"
    assert page.evaluate("getComputedStyle(document.body).color") == "rgb(27, 34, 48)"
    assert page.evaluate(STATE) == before


def test_the_printed_page_states_its_filters_and_its_cap(show):
    page = show(built(sample_report.observations(25, leases=50)), "leases.q=0.0.0.0/0", media="print")
    lines, _sheets = printed(page, "document.querySelector('#leases .printed-view').innerText.split('\\n')")
    assert lines == [
        "Filtered by: 0.0.0.0/0",
        "Only 1,000 of 1,200 leases are printed. Filter the page to print others.",
    ]


@pytest.mark.parametrize("width", [320, 390, 901, 1400])
def test_nothing_scrolls_sideways(show, width):
    long = "x" * 200
    wordy = node(long, Symptom(rules.AGENT_DOWN, long, long, long, long, message=long), leases=[("10.0.0.9", long)])
    slices = [built([*FLEET, wordy], [subnet(0, long), subnet(2, unseen=1420)]), built([node("a")], now=NOW - MONTH)]
    page = show(audit_json.merge(slices, "warning"), "leases.q=10.0.0.0/8&nodes.sort=-node", width=width)
    page.evaluate("document.querySelectorAll('details').forEach((each) => { each.open = true; })")
    assert page.evaluate(TOO_WIDE) == []
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_the_keyboard_does_everything_and_keeps_its_place(show):
    page = show(built())
    tab_to(page, "select[name=severity]")
    page.press("ArrowDown")
    assert column(page, "findings", "severity") == ["error", "error"]
    tab_to(page, "#findings th.of-node button")
    page.press("Enter")
    page.press("Enter")
    assert column(page, "findings", "node") == ["web-52", "web-02"]
    tab_to(page, "#findings summary")
    page.press("Enter")
    assert len(page.texts("details[open]")) == 1

    tab_to(page, "#nodes .pager button:last-child")
    for _ in range(3):
        page.press("Enter")
    assert page.texts("#nodes .pager span") == ["51\N{EN DASH}60 of 60"]
    assert focused(page, "#nodes .pager button:last-child")

    tab_to(page, "#findings tbody a")
    page.press("Enter")
    assert (column(page, "nodes", "node"), focused(page, "#nodes h2")) == (["web-52"], True)
    page.go(-1)
    assert focused(page, "#findings tbody a")


def test_hostile_names_stay_text_and_the_page_loads_nothing(show, tmp_path):
    symptom = Symptom(rules.AGENT_DOWN, HOSTILE, HOSTILE, HOSTILE, HOSTILE, message=HOSTILE)
    observation = node(HOSTILE, symptom, leases=[("10.0.0.9", HOSTILE)], instance_id=HOSTILE, account=HOSTILE)
    document = built([observation, node("other")], [subnet(0, HOSTILE)])
    page = show(document, "leases.q=10.0.0.9&subnets.q=<img+src=x")
    page.click("#findings tbody a")
    assert column(page, "nodes", "node") == [HOSTILE]
    for selector in ("#leases b", "#leases td.of-holder", "#findings tbody a", ".message", ".remedy", "dd", "h3"):
        assert page.texts(selector)[0].startswith(HOSTILE)
    assert page.evaluate("[document.title, document.images.length, document.scripts.length]") == [
        "vpcnet audit: failed",
        0,
        2,
    ]
    assert json.loads(page.texts("#report")[0])["findings"] == document["findings"]
    policy = page.evaluate("document.querySelector('meta[http-equiv]').content")
    assert re.fullmatch(r"default-src 'none'; style-src 'sha256-\S+'; script-src 'sha256-\S+'; img-src data:", policy)
    requested = {each["request"]["url"] for each in page.params_of("Network.requestWillBeSent")}
    assert requested - {"data:,"} == {(tmp_path / "audit.html").as_uri()}


def test_a_pool_is_found_in_every_section_and_a_fleet_without_named_pools_shows_none(show):
    simulated = Simulated({"front": {}, "payments": {}}, enis=4)
    for pool, name in (("default", "payments/decoy"), ("payments", "api"), ("front", "web")):
        simulated.start(pool, name)
    record = pool_state.usage(Node("mixed", cni="vpcnet"), simulated.snapshots)
    own = replace(record.pools["payments"], subnets=(sample_report.subnet_id(1),))
    record = replace(record, pools={**record.pools, "payments": own})
    symptoms = (replace(lost("10.0.0.9"), pool="payments"), replace(lost("10.0.0.8"), pool="front"))
    document = built([*FLEET, NodeObservation(record, symptoms)])
    page = show(document)
    assert search(page, "leases", "pool:payments", "holder") == ["api"]
    assert search(page, "leases", "payments", "holder") == ["payments/decoy", "api"]
    assert search(page, "leases", "node:mixed pool:default pool:front", "holder") == ["payments/decoy", "web"]
    assert search(page, "findings", "pool:payments", "finding") == ["Pool payments: EC2 took 10.0.0.9."]
    assert search(page, "nodes", "pool:payments") == ["mixed"]
    assert search(page, "subnets", "pool:payments", "subnet") == ["private-b · 10.0.16.0/21"]
    in_default = document["totals"]["addresses"]["leased"] - 2
    assert {"payments: 1 leased", f"default: {in_default:,} leased"} <= set(page.texts("#totals .small"))
    assert f"Leased by pool: default {in_default:,}, front 1, payments 1" in formats.summary(document)
    assert not any("default" in text for text in show(built(), "leases.q=cart").texts("td, #totals"))
