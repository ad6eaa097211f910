"""Plays a trainer, and prints the seconds that 128 episodes take together, or its memory over 2,000."""

import asyncio
import sys
import time

import psutil

import standin

plugin = standin.import_plugin()


async def group(count):
    question = f"Will the Veldmark central bank cut its rate in case {time.monotonic()}?"
    options = {"outcome": 1, "base_url": sys.argv[2], "model": "scripted"}
    episodes = [plugin.run_episode_async(question, "2026-01-15", **options) for _ in range(count)]
    if any(each["reward"] is None for each in await asyncio.gather(*episodes)):
        sys.exit("An episode has no reward.")


async def together():
    await group(1)  # loads the plugin
    start = time.monotonic()
    await group(128)
    print(time.monotonic() - start)


async def memory():
    sizes = []
    for _ in range(4):
        for _ in range(25):
            await group(20)
        sizes.append(f"{psutil.Process().memory_info().rss / 10**6:.0f} MB")
    print(", ".join(sizes))


if sys.argv[1] == "together":
    asyncio.run(together())
else:
    asyncio.run(memory())
