"""The progress bar, which only shows once a step has run for a while."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm.auto import tqdm

Item = TypeVar("Item")
DELAY_SECONDS = 2.0


def progress(items: Iterable[Item], description: str) -> Iterable[Item]:
    bar: Iterable[Item] = tqdm(items, description, leave=False, delay=DELAY_SECONDS)
    return bar
