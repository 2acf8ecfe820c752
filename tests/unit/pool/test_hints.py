"""What the agent makes of the metadata service's lists, which lag."""

from dataclasses import replace

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.events import hints
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Block, Eni, Identity, NodeState

OLD, NEW = Block("10.0.0.10/32", "eni-0", since=100), Block("10.0.0.11/32", "eni-0", since=200)
PRIMARY = Eni("eni-0", "primary", "", "10.0.0.4", "subnet-0")
POOL = NodeState(Identity("i-0", "m5.large"), enis={PRIMARY.id: PRIMARY}).with_blocks([OLD, NEW])
NOTHING = (set(), set())


def test_a_block_that_was_listed_and_is_no_longer_is_gone_at_once():
    memory = hints.Hints()
    assert memory.compare([OLD, NEW], {OLD.cidr, NEW.cidr}, 0) == NOTHING
    assert memory.compare([OLD, NEW], {OLD.cidr}, 10) == ({NEW.cidr}, set())


def test_a_block_is_gone_if_a_later_one_is_listed():
    assert hints.Hints().compare([OLD, NEW], {NEW.cidr}, 0) == ({OLD.cidr}, set())


def test_the_service_gets_half_a_minute_to_show_a_new_block():
    memory = hints.Hints()
    seen = [memory.compare([OLD, NEW], {OLD.cidr}, clock) for clock in (0, 29, 30, 300)]
    assert seen == [NOTHING, NOTHING, (set(), {NEW.cidr}), ({NEW.cidr}, set())]


def test_a_service_that_stays_wrong_costs_ever_fewer_reads_and_hides_no_new_loss():
    memory = hints.Hints()
    reads = [clock for clock in range(0, 3600, 10) if memory.wants_read({OLD.cidr}, (), clock)]
    assert reads == [0, 30, 90, 210, 450, 930, 1890]
    assert memory.wants_read({OLD.cidr, NEW.cidr}, (), 3600)
    assert not memory.wants_read((), (), 9000)


def polled(memory, pool, gone):
    listed = {OLD.cidr, NEW.cidr} - gone
    after = memory.withhold(pool, gone, listed)
    memory.note_withheld(pool, after, listed)
    return after


def test_without_ec2_a_block_is_withheld_until_the_service_lists_it_again():
    memory = hints.Hints()
    doubted = polled(memory, POOL, {OLD.cidr})
    assert [block.state for block in doubted.blocks.values()] == ["missing", "held"]
    assert polled(memory, doubted, set()) == POOL


def test_a_plays_read_of_ec2_outweighs_the_service_either_way():
    memory = hints.Hints()
    polled(memory, POOL, {OLD.cidr})
    confirmed = replace(POOL, read_at=500)
    assert polled(memory, confirmed, {OLD.cidr}) == confirmed
    omitted = confirmed.with_blocks([replace(OLD, state="missing")])
    assert polled(memory, omitted, set()) == omitted
