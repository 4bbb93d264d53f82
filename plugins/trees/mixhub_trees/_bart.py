"""Bayesian additive regression trees (Chipman, George and McCulloch 2010).

    link(mean of y) = x' beta + z' gamma + s(z)' delta + sum over trees t of g_t(z, x)

``z`` are the exposures and ``x`` the covariates; ``beta`` and ``gamma`` are not shrunk, and for
survival ``gamma`` is a line in log time. A curve too slight to detect can still bias a line's
contrast by several standard errors, so ``s`` has each exposure's two bends of a four-knot spline,
lightly shrunk. A node at depth ``d`` splits with probability ``base / (1 + d)^power``. Leaves have
mean 0, and the sum of trees a standard deviation that is learned between a floor and Chipman's. The
published model has only the trees, sized to carry any effect, which makes every contrast five times
as uncertain as a line's.

`_likelihoods` has the outcome's models, and `_moves` the sampler of the trees.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np
from scipy import optimize, special

import mixhub
from mixhub import numerics
from mixhub.numerics import in_threads

from ._chain import UNIFORM, TreeChain, depth_prior
from ._draws import Draws
from ._inputs import Inputs
from ._leaves import with_precision
from ._likelihoods import Gaussian, Logit, OutcomeModel, Probit
from ._moves import Prior
from ._rows import SortedBins

if TYPE_CHECKING:
    import xarray as xr

    from mixhub import Context, MixtureData, Model, Rows
    from mixhub.numerics import Array, ChainReport, Convergence

    from . import BartConfig

_CHAINS = 4
# The more that the data say about one leaf, the harder a tree is to change while the others stand
# still. So with many rows, more trees share the same prior variance. Set by simulation.
_ROWS_PER_TREE = 25
_TREES, _MOST_TREES = 200, 1000
_ITERATIONS, _MOST_ITERATIONS = 750, 3000
_SHRINKAGE = 2.0  # Chipman's k.
# The trees' least standard deviation for each column, in standard errors of the outcome's mean.
# The data cannot tell smaller trees from none, and a chain that reached them would not return.
_FLOOR = 1.0
_ROWS_TO_STRETCH = 2000  # Or cases. The more, the wider the range above the floor.
# With fewer trees each split has to earn its place, which sharpens inclusion.
_SELECTION_TREES = 50
_SPLITS_PER_TREE = 1.5  # About, under the default depth prior.
_MAX_COLUMNS = 2**16 - 2  # Stored splits name their column in 16 bits.


@attrs.frozen(eq=False)
class BartModel:
    """``diagnostics`` are those of the mixture contrast and then of each exposure's."""

    link: str
    config: BartConfig
    inputs: Inputs
    draws: Draws
    exposure_names: tuple[str, ...]
    diagnostics: list[Convergence]
    report: ChainReport | None  # A rough run is not judged.
    selection_seed: int
    cores: int
    pair_inference: Model | None = None
    mediation_inference: Model | None = None
    withheld_estimands: dict[str, str] = attrs.field(factory=dict)

    def predict(self, rows: Rows) -> Array:
        return self.draws.mean(*self.inputs(rows))

    def predict_draws(self, rows: Rows) -> Array:
        return self.draws.evaluate(*self.inputs(rows))

    @property
    def converged(self) -> bool:
        return self.report is None or self.report.converged

    @property
    def notes(self) -> tuple[str, ...]:
        return () if self.report is None else self.report.notes()

    def summary(self) -> xr.Dataset:
        names, draws = ["splits_per_tree"], [self.draws.counts.sum(axis=1) / _trees(self.config)]
        if self.link == "identity":
            names, draws = ["residual_sd", *names], [self.draws.residual_sd, *draws]
        table = numerics.posterior_table(names, np.column_stack(draws))
        splits = self.draws.counts.sum(axis=0)
        share = splits[: len(self.exposure_names)] / max(splits.sum(), 1)
        extras = {"bart_split_share": ("exposure", share)}
        if self.report is not None:
            r_hat, ess = np.array([(each.r_hat, each.ess) for each in self.diagnostics]).T
            table = table.assign(self.report.variables())
            table = table.assign(mixture_r_hat=r_hat[0], mixture_ess=ess[0])
            extras |= {"single_r_hat": ("exposure", r_hat[1:]), "single_ess": ("exposure", ess[1:])}
        return table.assign(extras).assign_coords(exposure=list(self.exposure_names))

    def select(self, data: MixtureData) -> xr.Dataset:
        """The median probability model under the sparsity prior.

        Without that prior every exposure is in nearly every draw, so a dense fit is followed by
        a smaller sparse one.
        """
        draws = self.draws
        if not self.config.sparse:
            trees = min(_trees(self.config), _SELECTION_TREES)
            config = attrs.evolve(self.config, sparse=True, trees=trees)
            rng = np.random.default_rng(self.selection_seed)
            inputs = attrs.evolve(self.inputs, smooth=None)  # Only splits can say what is used.
            chains = Chains(data, inputs, self.link, config, rng, self.cores)
            draws = chains.extend(config.iterations or _ITERATIONS)
        inclusion = (draws.counts[:, : len(self.exposure_names)] > 0).mean(axis=0)
        return mixhub.selection(data, inclusion > 0.5, inclusion)


def fit_bart(data: MixtureData, config: BartConfig, context: Context) -> BartModel:
    count = config.chains or (1 if context.rough else _CHAINS)
    needed = 0 if context.rough else numerics.informative_rows(data) // _ROWS_PER_TREE
    trees = config.trees or min(max(needed, _TREES), _MOST_TREES)
    config = attrs.evolve(config, chains=count, trees=trees)
    link = "identity" if data.kind == "continuous" else config.link
    _check(data, link, config)
    inputs = Inputs.of(data, config)
    chains = Chains(data, inputs, link, config, context.rng, context.cores)

    def sample(iterations: int) -> tuple[tuple[Draws, list[Convergence]], Convergence]:
        draws = chains.extend(iterations)
        watched = numerics.watched_contrasts(lambda at: draws.evaluate(*inputs(at)), data, count)
        found = [numerics.convergence(contrast) for contrast in np.moveaxis(watched, 2, 0)]
        worst = numerics.Convergence(max(d.r_hat for d in found), min(d.ess for d in found))
        return (draws, found), worst

    diagnostics: list[Convergence] = []
    shortest, longest = config.iterations or _ITERATIONS, config.iterations or _MOST_ITERATIONS
    if context.rough:
        draws, report = chains.extend(shortest), None
    else:
        (draws, diagnostics), report = numerics.run_chains(sample, shortest, longest, resumes=True)
    model = BartModel(
        link=link,
        config=config,
        inputs=inputs,
        draws=draws,
        exposure_names=data.exposure_names,
        diagnostics=diagnostics,
        report=report,
        selection_seed=int(context.rng.integers(2**63)),
        cores=context.cores,
    )
    if context.rough:
        return model
    variance = float(np.mean(draws.residual_sd**2))
    return attrs.evolve(model, **numerics.debiased_members(model, data, variance, context.rng))


def _trees(config: BartConfig) -> int:
    return config.trees or _TREES


def _check(data: MixtureData, link: str, config: BartConfig) -> None:
    if link == "probit" and not np.allclose(data.weights, 1):
        raise mixhub.NotApplicable(
            "'bart' with link='probit' takes no weights, and so no partly observed time bins. "
            "Use link='logit', or time_recipe='published' for an unweighted survival outcome."
        )
    if not config.linear_covariates:
        numerics.Predictors.require_no_strata(data, "linear_covariates")
    columns = len(data.exposure_names) + len(data.covariate_names)
    numerics.require_at_most(columns, _MAX_COLUMNS, "columns", "Use fewer covariates")


class Chains:
    """Independent chains past their burn-in, which run in threads."""

    def __init__(
        self,
        data: MixtureData,
        inputs: Inputs,
        link: str,
        config: BartConfig,
        rng: np.random.Generator,
        cores: int,
    ) -> None:
        self.cores, self.thin = cores, -(-(config.iterations or _ITERATIONS) // config.draws)
        bins, linear = inputs(data)
        n_cuts = np.array([max(len(cuts), 1) for cuts in inputs.cuts])
        concentration = np.full(len(bins), UNIFORM)
        if config.sparse:
            # Trees split whether or not anything matters. A column that divides nothing takes
            # those splits, which would otherwise fall on some exposure and select it.
            bins, n_cuts = np.vstack([bins, np.zeros_like(bins[:1])]), np.append(n_cuts, 1)
            concentration = sparse_concentration(len(data.exposure_names), len(bins), config)
        columns, depth = SortedBins.of(bins), depth_prior(config.base, config.power)
        rough_sd = _rough_sd(data) if link == "identity" else np.nan
        slight = inputs.smooth.slight if inputs.smooth else 0

        def start(seed: int) -> TreeChain:
            likelihood: OutcomeModel
            if link == "identity":
                likelihood = Gaussian(data.outcome, data.weights, linear, rough_sd, slight)
            elif link == "probit":
                likelihood = Probit(data.outcome, linear, slight)
            else:
                likelihood = Logit(data.outcome, data.weights, linear, slight)
            sd = likelihood.reach / (config.shrinkage or _SHRINKAGE)
            loosest = tightest = _trees(config) / sd**2
            if config.shrinkage is None and inputs.smooth is not None:
                tightest = _trees(config) * likelihood.information / (_FLOOR**2 * len(bins))
            prior = Prior(*depth, concentration, n_cuts, likelihood.log_gamma, 0.0, 0.0)
            return TreeChain(
                likelihood,
                columns,
                with_precision(prior, float(loosest)),
                np.random.default_rng(seed),
                n_trees=_trees(config),
                burn_in=config.burn_in,
                tightest=tightest,
                stretch=numerics.informative_rows(data) >= _ROWS_TO_STRETCH,
            )

        seeds = rng.integers(2**63, size=config.chains or 1).tolist()
        self.chains = in_threads(start, seeds, cores)
        self.kept: list[list[Draws]] = [[] for _ in self.chains]
        self.n_draws = 0  # Of each chain.

    def extend(self, iterations: int) -> Draws:
        """Run each chain on to ``iterations``, and return all draws, one chain after another."""
        more = max(-(-iterations // self.thin) - self.n_draws, 1)
        added = in_threads(lambda chain: chain.run(more, self.thin), self.chains, self.cores)
        self.kept = [[*parts, part] for parts, part in zip(self.kept, added, strict=True)]
        self.n_draws += more
        return Draws.join([part for parts in self.kept for part in parts])


def sparse_concentration(n_exposures: int, n_columns: int, config: BartConfig) -> Array:
    """Dirichlet parameters (Linero 2018) that give each exposure its prior inclusion probability.

    Every other column gets 1, so covariates and time are not made sparse.
    """
    inclusion = config.prior_inclusion or min(0.25, 5 / n_exposures)
    splits, others = _SPLITS_PER_TREE * _trees(config), n_columns - n_exposures

    def excess(own: float) -> float:
        rest = others + (n_exposures - 1) * own
        unused = special.betaln(own, rest + splits) - special.betaln(own, rest)
        return -np.expm1(unused) - inclusion

    # A handful of trees cannot include many exposures, however even the prior.
    own = optimize.brentq(excess, 1e-9, 1.0) if excess(1.0) > 0 else 1.0
    return np.repeat([own, 1.0], [n_exposures, others])


def _rough_sd(data: MixtureData) -> float:
    """The residual SD of a linear fit, or the outcome's own SD if there are too few rows."""
    root = np.sqrt(data.weights / data.weights.mean())
    design = np.column_stack([data.exposures, data.covariates, data.outcome])
    design = (design - np.average(design, axis=0, weights=data.weights)) * root[:, None]
    design, residual = design[:, :-1], design[:, -1]
    sd, free = float(residual.std()), len(data) - design.shape[1] - 1
    if free < 5:
        return sd
    residual = residual - design @ numerics.solve(design.T @ design, residual @ design)
    return max(float(residual @ residual / free) ** 0.5, 1e-3 * sd)
