"""The timing method: runners take turns in one process, and each keeps its best round's median.

Turns spread a machine's slow spells over every runner. The median drops single interruptions, and
the best round drops whole disturbed rounds.
"""

import gc
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

Runner = Callable[[], object]
_Result = TypeVar("_Result")

# Idle thread pools spin for a while, and would take a core from the next runner.
_POOL_SETTLE_SECONDS = 0.05


@dataclass(frozen=True)
class Effort:
    """How long to measure. A turn lasts until both of its minimums are met."""

    rounds: int = 5
    turn_seconds: float = 0.02
    turn_calls: int = 3


def take_turns(
    runners: Mapping[str, Runner], threads: int = 1, effort: Effort = Effort()
) -> dict[str, float]:
    """Seconds per call of each runner. The caller has set every runner to `threads` threads."""
    medians: dict[str, list[float]] = {name: [] for name in runners}
    with _collector_paused():
        for _ in range(effort.rounds):
            for name, runner in runners.items():
                if threads > 1:
                    time.sleep(_POOL_SETTLE_SECONDS)
                medians[name].append(_median_of_turn(runner, effort))
    return {name: min(rounds) for name, rounds in medians.items()}


def timed(call: Callable[[], _Result]) -> tuple[_Result, float]:
    """The result of one call, and its seconds."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def _median_of_turn(runner: Runner, effort: Effort) -> float:
    runner()  # Wakes the pool and refills the caches that the previous runner emptied.
    samples: list[float] = []
    deadline = time.perf_counter() + effort.turn_seconds
    while len(samples) < effort.turn_calls or time.perf_counter() < deadline:
        samples.append(timed(runner)[1])
    return statistics.median(samples)


@contextmanager
def _collector_paused() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
