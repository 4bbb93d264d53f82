"""Running Markov chains until they have converged, and reporting on them.

A sampler supplies draws of a given length. What is watched, how long the chains run, what
"converged" means and what the reader is told are decided here, for all samplers alike.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, TypeVar

import attrs
import numpy as np

from mixhub.contract.labels import parameter_table
from mixhub.contract.records import Note
from mixhub.numerics.convergence import CONVERGED, Convergence

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    import xarray as xr

    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData, Rows

Sample = TypeVar("Sample")


@attrs.frozen
class ChainReport:
    """How a run ended, after ``iterations`` a chain."""

    diagnostics: Convergence
    iterations: int
    converged: bool

    def notes(self, option: str = "iterations") -> tuple[Note, ...]:
        """A caution if the chains have not converged. ``option`` is what lengthens them."""
        if self.converged:
            return ()
        text = (
            f"The chains had not converged after {self.iterations:,} iterations each: R-hat is "
            f"{self.diagnostics.r_hat:.2f} and the effective sample size "
            f"{self.diagnostics.ess:.0f}. Raise {option}."
        )
        return (Note(text, "caution"),)

    def variables(self) -> dict[str, float]:
        """For a model's ``summary()``."""
        return attrs.asdict(self.diagnostics) | {"iterations": self.iterations}


def run_chains(
    sample: Callable[[int], tuple[Sample, Convergence]],
    shortest: int,
    longest: int,
    *,
    resumes: bool = False,
    effective: float = 0,
    rough: bool = False,
) -> tuple[Sample, ChainReport]:
    """Call ``sample(iterations)`` for ever longer chains, until they converge or reach ``longest``.

    ``sample`` returns its draws and the ``convergence`` of what it watches. A sampler that
    ``resumes`` adds to the chains it has; any other starts afresh, and so takes larger steps.

    Converged means an R-hat of at most 1.05 and 100 effective draws of everything watched. A
    sampler may run on until it has more that are ``effective``, which does not change the verdict.
    A ``rough`` run is used only for its mean, and needs just half the effective draws.
    """
    least, most = (1.2, 2.0) if resumes else (2.0, 4.0)
    standard = Convergence(math.inf, CONVERGED.ess / 2) if rough else CONVERGED
    aim, iterations = max(effective, standard.ess), shortest
    while True:
        draws, found = sample(iterations)
        converged = found.meets(standard)
        if (converged and found.ess >= aim) or iterations >= longest:
            return draws, ChainReport(found, iterations, converged)
        # The effective size grows in proportion to the length; aim a little beyond it.
        shortfall = 1.05 * aim / max(found.ess, 1.0)
        iterations = min(math.ceil(iterations * min(max(shortfall, least), most)), longest)


def watched_profiles(data: MixtureData, *, singles: bool = True) -> Rows:
    """Pairs of rows, at the lower and the upper quartile: of the whole mixture, and then, with
    ``singles``, of each exposure with the others at their medians."""
    low, median, high = data.percentiles([0.25, 0.5, 0.75])
    each = np.eye(len(median) if singles else 0, len(median), dtype=bool)
    moved = np.vstack([np.ones(len(median), dtype=bool), each])
    ends = np.stack([np.where(moved, low, median), np.where(moved, high, median)], axis=1)
    count = 2 * len(moved)
    return attrs.evolve(
        data.typical_rows(ends.reshape(count, -1)),
        # Late in follow-up, where survival is reported, but while many are still at risk.
        period=None if data.period is None else np.full(count, np.quantile(data.period, 0.8)),
    )


def watched_contrasts(
    predict_draws: Callable[[Rows], Array], data: MixtureData, chains: int, *, singles: bool = True
) -> Array:
    """``[chain, draw, contrast]`` between the ``watched_profiles``: the numbers that get reported.

    ``predict_draws`` returns ``[draw, row]``, with one chain after another.
    """
    ends = predict_draws(watched_profiles(data, singles=singles))
    return (ends[:, 1::2] - ends[:, ::2]).reshape(chains, len(ends) // chains, -1)


def posterior_table(terms: Sequence[str], draws: Array) -> xr.Dataset:
    """A ``parameter_table`` of the means, standard deviations and central 95% credible intervals
    of ``draws [..., term]``. It has no p-values."""
    draws = draws.reshape(math.prod(draws.shape[:-1]), len(terms))
    table = parameter_table(terms, draws.mean(axis=0), draws.std(axis=0, ddof=1))
    table["parameters"].loc[:, "p_value"] = np.nan
    if len(terms):
        table["parameters"].loc[:, ["lower", "upper"]] = np.quantile(draws, [0.025, 0.975], 0).T
    return table
