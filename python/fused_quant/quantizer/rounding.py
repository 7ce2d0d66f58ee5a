"""Rounds a layer's weights so that its results, not its weights, stay closest to the float ones.

The layer sees inputs that already carry the errors of all earlier layers. Its weights are first
refitted to those inputs by ridge regression. They are then rounded one input at a time, and the
weights not yet rounded make up for each error, as in GPTQ (Frantar et al., 2022).
"""

import math
from dataclasses import dataclass

import torch

from fused_quant.quantizer.grid import MIN_SCALE, WEIGHT_MAX
from fused_quant.quantizer.lanes import LaneBudget

#: About this share of plain rounding's noise is left after compensation.
COMPENSATED_SHARE = 0.3
#: Longer filters are fitted in blocks, which keeps the time linear in their length.
MAX_BLOCK = 1152
_PANEL = 64


@dataclass(frozen=True)
class _Damping:
    """Adds to a covariance's diagonal: the more, the fewer rows there are to show correlations."""

    base: float
    per_weight_and_row: float

    def added_to(self, covariance: torch.Tensor, rows: int) -> torch.Tensor:
        power = covariance.diagonal(dim1=1, dim2=2)
        strength = self.base + self.per_weight_and_row * power.shape[1] / rows
        # An input that was silent during calibration may not stay so.
        extra = strength * (power + 0.1 * power.mean(1, keepdim=True)) + 1e-12
        return covariance.diagonal_scatter(power + extra, dim1=1, dim2=2)


#: Compensation moves weights by about a step, so it can trust the data more than refitting can.
_COMPENSATION = _Damping(0.01, 0.1)
_REFIT = _Damping(0.3, 50.0)


@dataclass(frozen=True)
class Observations:
    """Patches of a layer's input, and the results that the float model has for them."""

    inputs: torch.Tensor  #: [groups, rows, weights per filter]
    results: torch.Tensor  #: [groups, rows, filters]


def round_weights(
    weights: torch.Tensor, scales: torch.Tensor, seen: Observations, budget: LaneBudget | None
) -> torch.Tensor:
    """From weights [groups, filters, length] and scales [groups, filters, 1] to integers."""
    # The bias takes care of the means.
    inputs, results = (part - part.mean(1, keepdim=True) for part in (seen.inputs, seen.results))
    missing = (results - inputs @ weights.mT) / scales.mT
    strengths = torch.linalg.vector_norm(inputs, dim=1)
    unit = strengths.amax(1).clamp(min=MIN_SCALE)[:, None, None]
    inputs, missing = inputs.div_(unit), (missing / unit).nan_to_num(0.0, 0.0, 0.0)
    steps = (weights / scales).mT.contiguous()
    # The strongest inputs go first, while there are still many weights to make up for them.
    order = strengths.sum(0).argsort(descending=True, stable=True)
    blocks = math.ceil(len(order) / MAX_BLOCK)
    for first in range(blocks):
        columns = order[first::blocks]
        block, before = inputs.index_select(2, columns), steps[:, columns]
        covariance, rows = block.mT @ block, block.shape[1]
        ridge = torch.linalg.cholesky(_REFIT.added_to(covariance, rows))
        target = before + torch.cholesky_solve(block.mT @ missing, ridge)
        damped = _COMPENSATION.added_to(covariance, rows)
        steps[:, columns] = rounded = _round_in_turn(target, damped, columns.tolist(), budget)
        if first + 1 < blocks:
            missing -= block @ (rounded - before)
    return steps.mT


def _round_in_turn(
    target: torch.Tensor, covariance: torch.Tensor, columns: list[int], budget: LaneBudget | None
) -> torch.Tensor:
    """Rounds [groups, length, filters] along its length.

    With covariance = U D U^T and U unit upper triangular, the squared error is a sum of terms that
    each involve only the rows up to one; each row is chosen to cancel its own term.
    """
    upper = torch.linalg.cholesky(covariance.flip(1, 2)).flip(1, 2)
    feedback = (upper / upper.diagonal(dim1=1, dim2=2)[:, None]).mT.contiguous()
    rounded, errors = torch.empty_like(target), torch.zeros_like(target)
    for start in range(0, len(columns), _PANEL):
        panel = slice(start, start + _PANEL)
        wanted = torch.baddbmm(target[:, panel], feedback[:, panel, :start], errors[:, :start])
        for offset, column in enumerate(columns[panel]):
            row = start + offset
            recent = feedback[:, row : row + 1, start:row] @ errors[:, start:row]
            chosen = (wanted[:, offset] + recent[:, 0]).round_().clamp_(-WEIGHT_MAX, WEIGHT_MAX)
            rounded[:, row] = chosen = budget.take(column, chosen) if budget else chosen
            errors[:, row] = target[:, row] - chosen
    return rounded
