import pytest
from hypothesis import given
from hypothesis import strategies as st

from fr_hpc.runs.blame import (
    Cause,
    Isolation,
    Suspect,
    SuspectGroup,
    after_worker_deaths,
    is_cleared,
    sort_out,
)


def search(suspects, killers, cause, hint):
    """The guilty, and how many deaths it took. The smallest group goes first, as in a worker."""
    queue, guilty, deaths = [(suspects, Isolation.NONE)], [], 0
    while queue:
        queue.sort(key=lambda each: -len(each[0]))
        in_flight, isolation = queue.pop()
        if killers.isdisjoint(in_flight):
            continue
        for suspect in in_flight:
            suspect.isolation = isolation
        deaths += 1
        tries = sort_out(in_flight, cause, hint(in_flight))
        guilty += tries.guilty
        queue += [
            (tries.together, Isolation.NONE),
            *((g.suspects, g.isolation) for g in tries.groups),
        ]
    return set(guilty), deaths


@given(st.integers(1, 512), st.sampled_from(Cause), st.randoms(use_true_random=True))
def test_only_killers_are_blamed_and_soon_even_where_the_hints_mislead(count, cause, chance):
    suspects = [Suspect() for _ in range(count)]
    killers = set(chance.sample(suspects, min(count, 3)))
    guilty, deaths = search(suspects, killers, cause, chance.choice)
    assert guilty == killers
    assert deaths <= len(killers) * (count.bit_length() + 4)


@pytest.mark.parametrize(("cause", "deaths"), [(Cause.CRASH, 2), (Cause.KILL, 3)])
def test_killers_that_are_caught_in_the_act_cost_few_deaths_each(cause, deaths):
    suspects = [Suspect() for _ in range(512)]
    killers = set(suspects[::100])

    def hint(in_flight):
        return next(suspect for suspect in in_flight if suspect in killers)

    assert search(suspects, killers, cause, hint) == (killers, deaths * len(killers))


def test_a_stray_kill_convicts_no_record_that_a_neighbours_crash_has_caught():
    caught = Suspect()
    sort_out([caught, Suspect()], Cause.CRASH, caught)
    caught.isolation = Isolation.PROCESS
    assert not sort_out([caught], Cause.KILL, caught).guilty


@pytest.mark.parametrize(("in_flight", "deaths"), [(8, 3), (64, 4), (512, 5)])
def test_a_killer_of_servers_costs_few_restarts(in_flight, deaths):
    suspects = [Suspect() for _ in range(in_flight)]
    killers = {suspects[5]}
    assert search(suspects, killers, Cause.SERVER, lambda _: None) == (killers, deaths)


def test_the_other_groups_are_cleared_once_the_killer_has_died_alone():
    killer, *others = sort_out([Suspect() for _ in range(8)], Cause.SERVER).groups
    assert not any(map(is_cleared, others))
    killer.suspects[0].isolation = killer.isolation
    (again,) = sort_out(killer.suspects, Cause.SERVER).groups
    assert all(map(is_cleared, others)) and not is_cleared(again)


def test_a_servers_death_counts_against_a_record_only_if_it_had_the_whole_worker():
    suspect = Suspect(isolation=Isolation.PROCESS, deaths=1)
    assert sort_out([suspect], Cause.SERVER) == (
        [],
        [],
        [SuspectGroup([suspect], needs_worker=True)],
    )


def test_records_are_kept_apart_from_their_second_dead_worker_on():
    groups = after_worker_deaths({"a": 0, "b": 1, "c": 2, "d": 2, "e": 2, "f": 3, "g": 3})
    assert [group.suspects for group in groups] == [["c", "e"], ["d"], ["f"], ["g"]]
