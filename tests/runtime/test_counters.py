from streamds.runtime import counters
from tests.support import numbers


def test_open_time_is_divided_into_busy_starved_and_blocked(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(counters.time, "perf_counter", lambda: now[0])
    op = counters.OpCounters()
    now[0] += 100
    with op.open:
        now[0] += 1
        with op.awaiting_input:
            now[0] += 2
            with op.working:
                now[0] += 4
            with op.awaiting_room:
                now[0] += 8
                seen_meanwhile = op.statistics()
    now[0] += 100
    assert op.statistics() == seen_meanwhile
    assert (seen_meanwhile.busy, seen_meanwhile.starved, seen_meanwhile.blocked) == (5, 2, 8)


def test_each_op_counts_the_rows_it_gave():
    rows = iter(numbers(100).map(lambda x: x).skip(10).batch(20))
    assert len(list(rows)) == 5
    counted = {str(stage): stage.counters.statistics().rows for stage in rows._run.stages}
    assert counted == {"Batch(id=0)": 5, "Skip(id=1)": 90, "Map(id=2)": 90, "Generator(id=3)": 90}
