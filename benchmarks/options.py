"""What the command line tells a suite."""

import re
from dataclasses import dataclass
from pathlib import Path

from benchmarks.timing import Effort


@dataclass(frozen=True)
class Options:
    threads: tuple[int, ...]
    only: re.Pattern[str]
    cache: Path
    chart: Path
    effort: Effort
    avx2: bool

    def selects(self, *labels: str) -> bool:
        """Whether `--only` matches any label of a case, such as its name or its group."""
        return any(self.only.search(label) for label in labels)
