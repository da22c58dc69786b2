"""Rows with both potential outcomes: the test rows of a replicate, and the true values that need more than effects."""

import math
import warnings
import zlib
from collections.abc import Iterable, Sequence

import numpy as np

from itedist.estimation.estimands import Estimand, Population
from itedist.exceptions import InputError
from itedist.simulation.dgp import DataGeneratingProcess
from itedist.simulation.sampling import Draw, assign_treatment, get_feature_columns, iter_population_draws

_TEST_STREAM = zlib.crc32(b"test")
_BLOCK_COUNT = 32
_SMALL_BLOCK_COUNT = 256
# A block has 256 times the rows of a small block, so the ratio of their spreads is 1/16 for a regular statistic.
_MAX_SPREAD_RATIO = 1 / 3


def draw_population(process: DataGeneratingProcess, row_count: int, seed: Sequence[int]) -> Population:
    """Draw `row_count` rows of `process`, omitting those with an invalid value."""
    keys = [*process.sample_keys, *(["cate"] if "cate" in process.formulas else [])]
    return concatenate_populations(map(_to_population, iter_population_draws(process, keys, row_count, seed)))


def draw_test_rows(process: DataGeneratingProcess, row_count: int, replicate_seed: Sequence[int]) -> Population:
    """Draw a replicate's test rows, from random streams that nothing else uses."""
    return draw_population(process, row_count, [*replicate_seed, _TEST_STREAM])


def concatenate_populations(populations: Iterable[Population]) -> Population:
    return Population._make(map(np.concatenate, zip(*populations, strict=True)))


def _to_population(draw: Draw) -> Population:
    return Population(
        features=np.column_stack(list(get_feature_columns(draw).values())),
        y0=draw["baseline"],
        y1=draw.treated_outcome,
        treatment=assign_treatment(draw),
        propensity=draw["propensity"],
        effect=draw["effect"],
        cate=draw["cate"] if draw.has_cate else np.full(draw.row_count, np.nan),
    )


def is_converged(estimand: Estimand, population: Population) -> bool:
    """Return False if the spread of `estimand` between blocks of rows does not shrink with their size."""
    block_rows = len(population.y0) // _BLOCK_COUNT
    spread = _compute_spread(estimand, population, _BLOCK_COUNT, block_rows)
    small_spread = _compute_spread(estimand, population, _SMALL_BLOCK_COUNT, max(2, block_rows // 256))
    # A spread of rounding errors, or NaN, is no evidence.
    is_negligible = not spread > 1e-9 * np.abs([population.y0[:block_rows], population.y1[:block_rows]]).mean()
    return bool(is_negligible or not 0 < _MAX_SPREAD_RATIO * small_spread < spread)


def _compute_spread(estimand: Estimand, population: Population, block_count: int, block_rows: int) -> float:
    """Return the interquartile range of `estimand` over consecutive blocks, or NaN if it is undefined in one."""
    blocks = (
        Population._make(array[start : start + block_rows] for array in population)
        for start in range(0, block_count * block_rows, block_rows)
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            return float(np.ptp(np.quantile(list(map(estimand.compute_population_truth, blocks)), [0.25, 0.75])))
    except InputError:
        return math.nan
