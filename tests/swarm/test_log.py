from hypothesis import given
from hypothesis import strategies as st

from fieldswarm.swarm.log import Log
from fieldswarm.swarm.messages import AskRecords, Chunk
from fieldswarm.swarm.records import RECORD_LAYOUT
from fieldswarm.swarm.replica import CATCH_UP_BYTES_PER_S, Replica


def chunk(start, end, robot="ada", log=1):
    return Chunk(
        "m", robot, log, start, 0, b"".join(RECORD_LAYOUT.pack(n, n, 0, n, 1, 0, 0) for n in range(start, end))
    )


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(1, 30)), max_size=40))
def test_any_overlapping_chunks_and_then_repair_give_the_whole_stream(pieces):
    whole = Log.restore("m", [chunk(0, 100)])
    log = Log("m")
    joined = []
    for start, size in pieces:
        joined += log.add(chunk(start, min(100, start + size)))
    while gaps := log.gaps("ada", whole.digest()):
        joined += log.add(whole.answer(gaps[0]))
    assert log.samples().values.tolist() == list(range(100))
    assert b"".join(part.records for part in joined) == chunk(0, 100).records


def test_a_reflashed_robot_reuses_no_key():
    log = Log.restore("m", [chunk(0, 5, log=1), chunk(0, 3, log=2)])
    assert log.samples_held == 8 and log.samples().names == ("ada",)


def test_catch_up_is_paced_however_fast_it_is_asked():
    sent = []
    replica = Replica("m", ("bob", 9), sent.append, [chunk(0, 50_000)])
    for step in range(2000):
        replica.hear(step / 1000, "eve", AskRecords("m", "bob", "ada", 1, step, 50_000))
    assert 1.5 * CATCH_UP_BYTES_PER_S < sum(len(message.records) for message in sent) < 2.3 * CATCH_UP_BYTES_PER_S
