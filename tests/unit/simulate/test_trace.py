"""A trace gives the same containers however it was saved, or an error that says where to look."""

import contextlib
import csv
import io
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.files import read_text
from ansible_collections.vpcnet.cni.plugins.module_utils._core.simulate.trace import Container, parse

SEEDED = settings(max_examples=60, deadline=None, derandomize=True, database=None)
EXPECTED = {"a": [Container(0, 1500.5), Container(60, None)]}


@pytest.mark.parametrize(
    "text",
    [
        "node,start,end\na,0,1500.5\na,60,\n",
        "\ufeffNode;Start;End\r\na;0;1500,5\r\na;60;\r\n",
        "node;start;end\na;0,000;1500,500\na;60,000",
        "node,start,end\n# the night shift\na,0,1500.5\na,60,NA\n",
        'node,start,end\ra,0,"1500,5"\ra,60,NULL\r',
        "sep=|\nEnd Time|pod|NODE|start (s)\n1510.5|web|a|10\n|db|a|70\n",
        "node   start  end\na      0      1.5005e3\n a     60\n",
        "Starts, by node\n# node,start,end follow\n\nnode\tstart\tend\t\na\t60\t\t\n\t\t\na\t0\t1500.5\t\n",
        "node,start,end\na,0,1500.5\n\ufeffnode,start,end\na,60,\n",
        'node, start, end, note\na, 0, 1500.5, "two\nlines"\na, 60, -, 5" disk\n',
        "node,start,end\na,2026-01-31T23:59:00Z,2026-02-01T02:24:00.500000000+02:00\na,2026-02-01 00:00,\n",
        "node;start;end\na;01.02.2026 11:59;01.02.2026 12:24:00,5\na;01.02.2026 12:00;\n",
        "node,start,end\na,1/31/2026 11:59 PM,2/1/2026 12:24:00.5 AM\na,2/1/2026 12:00 AM,\n",
    ],
)
def test_every_spelling_gives_the_same_containers(text):
    assert parse(text, "trace.csv") == EXPECTED


@pytest.mark.parametrize("name", ["sum", "Total", "totals:", "grand total", "'a'", '="a"', "```", "null", "\uff41"])
def test_a_node_keeps_its_name_and_its_rows_whatever_it_is_called(name):
    assert parse(f"node,start,end\na,0,1\n{name},2,3\n", "t") == {"a": [Container(0, 1)], name: [Container(2, 3)]}


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("2026-01-31 12:00:00 UTC", "2026-01-31 12:01:00 UTC"),
        ("2026-01-31 13:00:00 +0100", "2026-01-31 12:01:00 +0000 UTC"),
        ("2026/1/31 12:00", "2026/1/31 12:01"),
        ("31/01/26 12:00", "31/01/26 12:01:00"),
        ("1/31/2026, 12:00:00 PM", "1/31/2026, 12:01:00 PM"),
        ("20260131T120000Z", "20260131T120100Z"),
    ],
)
def test_dates_as_spreadsheets_and_databases_write_them(start, end):
    assert parse(f"start;end\n{start};{end}\n", "t") == {"": [Container(0, 60)]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_the_encoding_makes_no_difference(tmp_path, encoding):
    (tmp_path / "t").write_bytes("Caf\xe9\nnode,start,end\na,0,1500.5\na,60,\n".encode(encoding))
    assert parse(read_text(tmp_path / "t", "backslashreplace"), "t") == EXPECTED


def test_a_trace_without_nodes_is_one_node():
    assert parse("start,end\n1,2\n", "trace.csv") == {"": [Container(0, 1)]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("a,1,2\n", "no header"),
        ("node,start,end\n", "no container"),
        ("node,start,duration\na,1,2\n", "no column is called end"),
        ("node,start,start,end\na,1,2,3\n", "two columns are called start"),
        ("node,start,end\na,1,2\na,,3\n", "line 3 has no start"),
        ("node,start,end\na,1,2\n,2,3\n", "line 3 has no node"),
        ("node,start,end\na,9,2\n", "line 2 ends at 2, before"),
        ("node,start,end\na,1,5,2,5\n", "line 2 has more fields"),
        ("node,start,end\na,1,2\na,3,soon\n", "line 3 has the time 'soon'"),
        ('node,start,end\na,0,"1,500.5"\n', "line 2 has the time '1,500.5'.*no thousands mark"),
        ("node,start,end\na,1,2\n#b,3,4\n", "line 3 may be a comment or a row"),
        ("PK\x03\x04\0\0", "not a text file"),
        ("node,start,end\na,1,inf\n", "line 2 has the time 'inf'"),
        ("node,start,end\na,1,2\na,2026-01-01,\n", "line 3 has the time '2026-01-01'"),
        ("node,start,end\na,2026-02-30,\n", "line 2 has the time"),
        ("node,start,end\na,1767225600000,\n", "too large for seconds"),
        ("node;start;end\na;1;1,234\n", "two ways"),
        ("node;start;end\na;1;1.234\n", "two ways"),
        ("node,start,end\na,01/02/2026,02/02/2026\n", "two ways"),
        ('node,start,end,note\na,1,2,"open\na,3,4,\n', "line 2 opens a quote"),
    ],
)
def test_what_cannot_be_read_is_named(text, message):
    with pytest.raises(InvalidInput, match=f"^trace.csv: .*{message}"):
        parse(text, "trace.csv")


@SEEDED
@given(
    rows=st.lists(
        st.tuples(
            st.text('ab,;"|é ', min_size=1, max_size=4), st.integers(0, 10**8), st.none() | st.integers(0, 10**6)
        ),
        min_size=1,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\n", "\r\n"]),
    columns=st.permutations(["node", "start", "end", "image"]),
    zone=st.none() | st.integers(-11, 12),
)
def test_what_a_csv_writer_saves_is_read_back(rows, separator, newline, columns, zone):
    def spell(hundredths):
        if zone is None:
            return f"{hundredths / 100:.2f}"
        return datetime.fromtimestamp(1.7e9 + hundredths / 100, timezone(timedelta(hours=zone))).isoformat()

    out = io.StringIO()
    writer = csv.DictWriter(out, columns, delimiter=separator, lineterminator=newline)
    writer.writeheader()
    for name, start, life in rows:
        writer.writerow(
            {"node": f"n{name}n", "start": spell(start), "end": "" if life is None else spell(start + life)}
        )
    origin = min(start for name, start, life in rows)
    expected = [
        (f"n{name}n", (start - origin) / 100, None if life is None else (start + life - origin) / 100)
        for name, start, life in rows
    ]
    found = [(name, each.start, each.end) for name, on_node in parse(out.getvalue(), "t").items() for each in on_node]
    assert sorted(found, key=repr) == sorted(expected, key=repr)


@settings(SEEDED, max_examples=200)
@given(st.lists(st.sampled_from([*'019,,;."\n\r -:/eT+\0²', "2026-", "12:00", "+99", "9" * 400]), max_size=20))
def test_no_text_gives_anything_but_sound_containers_or_a_clear_error(pieces):
    with contextlib.suppress(InvalidInput):
        for containers in parse("node,start,end\na,1" + "".join(pieces), "t").values():
            assert all(0 <= each.start <= (each.end or each.start) < 1e12 for each in containers)


@pytest.mark.parametrize("order", [1, -1])
def test_the_histories_of_an_old_and_a_new_release_can_be_joined(order):
    outputs = ["node,start,end\nold,1,2\n", "node,start,end,address,name\nnew,1,,10.0.0.5,shop/cart\n"]
    found = parse("".join(outputs[::order]), "history.csv")
    assert found == {"new": [Container(0, None)], "old": [Container(0, 1)]}
