"""How long the reconcile process stays after its last step."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.agent import worker
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Job
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Describe


@pytest.mark.parametrize(("cost_of_start", "stay"), [(0.5, 3), (8, 32)])
def test_it_stays_longer_where_its_start_was_costly_but_not_for_later_work(monkeypatch, cost_of_start, stay):
    job = Job("job-0", Describe("i-1"), 0, 30)
    turns, used, pauses = iter([job, job, None]), iter([cost_of_start, 100]), []
    monkeypatch.setattr(worker, "_one_turn", lambda _session, _node: next(turns))
    monkeypatch.setattr(worker, "time", SimpleNamespace(monotonic=lambda: 0.0, process_time=lambda: next(used)))
    monkeypatch.setattr(worker, "select", SimpleNamespace(select=lambda *given: pauses.append(given[-1]) or [[]]))
    worker._work(SimpleNamespace(writing=nullcontext, store=SimpleNamespace(read=lambda: None)))
    assert pauses == [0, 0, stay]
