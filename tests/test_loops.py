import asyncio

import pytest

from fr_hpc.loops import Slots


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


async def test_slots_go_in_the_order_of_asking_so_that_a_large_holder_is_never_starved():
    slots, inside, gate = Slots(3), [], asyncio.Event()

    async def hold(name, count):
        async with slots.hold(count):
            inside.append(name)
            await gate.wait()

    tasks = [asyncio.create_task(hold(*each)) for each in [("a", 2), ("b", 3), ("c", 1)]]
    await settle()
    assert inside == ["a"]
    gate.set()
    await asyncio.gather(*tasks)
    assert inside == ["a", "b", "c"]


@pytest.mark.parametrize("has_its_turn", [False, True])
async def test_a_cancelled_holder_takes_no_place_with_it(has_its_turn):
    slots = Slots(2)

    async def hold():
        async with slots.hold(2):
            return "held"

    async with slots.hold(1):
        cancelled, later = asyncio.create_task(hold()), asyncio.create_task(hold())
        await settle()
        if not has_its_turn:
            cancelled.cancel()
    cancelled.cancel()
    await settle()
    assert cancelled.cancelled() and later.result() == "held"
