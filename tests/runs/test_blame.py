import asyncio

from hypothesis import given
from hypothesis import strategies as st

from fr_hpc.runs.worker.blame import Loss, Ticket, sort_out


@given(st.integers(1, 512), st.integers(0, 8), st.booleans(), st.randoms(use_true_random=True))
def test_only_killers_are_blamed_and_soon_even_where_the_hints_mislead(
    count, spares, is_timeout, chance
):
    async def search():
        tickets = [Ticket(b"") for _ in range(count)]
        killers = set(chance.sample(tickets, min(count, 3)))
        hosts, losses = [(tickets, False)], 0
        while hosts:
            group, is_trial = hosts.pop()
            if killers.isdisjoint(group):
                for ticket in group:
                    ticket.settle(b"row")
                continue
            losses += 1
            loss = Loss(group, chance.choice(group).number, is_trial, "cause", is_timeout)
            together, trials = sort_out(loss, spares)
            hosts += [(together, False), *((trial.tickets, True) for trial in trials)]
        assert {ticket for ticket in tickets if ticket.outcome.result() != b"row"} == killers
        assert losses <= len(killers) * (count.bit_length() + 3)

    asyncio.run(search())
