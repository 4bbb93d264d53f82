"""All of a Bayesian regression but the prior on its exposure terms.

    eta = adjusters @ adjustment + terms @ effects,    adjustment ~ Normal(0, 10^2)
    log likelihood = -loss(eta) / dispersion

The loss is core's for the outcome. The adjustment is sampled as its departure from what the
effects imply, in standard errors. That is only a change of variables, but spares the sampler every
correlation with the covariates.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import xarray as xr

from mixhub import Note
from mixhub.numerics import (
    Array,
    BasisModel,
    Likelihood,
    Terms,
    center_columns,
    invert,
    likelihood,
    newton,
    profile_out,
    require_at_most,
    root,
    solve,
)

from ._debias import debias
from ._density import Posterior, Prior, effects_at
from ._sampling import Samples, sample

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from mixhub import Context, MixtureData

    from . import SamplerConfig

MAX_TERMS = 1000  # A draw takes hundreds of steps, each through every term.
ADJUSTMENT_SD = 10.0


def require_few_terms(count: int) -> None:
    require_at_most(count, MAX_TERMS, "terms", "Use a method that needs no sampler, such as enet")


@attrs.frozen(eq=False)
class Regression:
    """Terms and data on a standard scale, with a ridge fit that gives the sampler its units.

    A prior describes effects per ``term_scale`` of each term, on the link scale, or in standard
    deviations of a continuous outcome. ``information [term, term]`` is the data's about those
    effects once the covariates are adjusted for.
    """

    terms: Terms
    data: MixtureData
    design: Array  # [row, column], and the loss: for a continuous outcome, of a few equivalent rows
    loss: Likelihood
    dispersion: float
    origin: Array  # [column]: ``coefficients = origin + [departures, effects] @ transform``
    transform: Array  # [column, column]
    information: Array
    pilot: Array  # [column]: the ridge fit
    center: Array  # [column]: the intercept, the covariates, then the terms
    scale: Array  # [column]
    outcome_center: float
    outcome_scale: float

    @classmethod
    def of(cls, terms: Terms, data: MixtureData, term_scale: float | None = None) -> Regression:
        """Without ``term_scale``, each term is measured in its standard deviations."""
        count = len(terms.names)
        require_few_terms(count)
        loss = likelihood(data)
        outcome_center, outcome_scale = 0.0, 1.0
        if loss.quadratic:
            outcome_center, outcome_scale = data.outcome.mean(), data.outcome.std() or 1.0
            outcome = (data.outcome - outcome_center) / outcome_scale
            loss = Likelihood.of(data.kind, outcome, data.weights)
        design = terms.design(data, intercept=loss.has_intercept)
        center = center_columns(design, loss.has_intercept)
        fixed = len(center) - count
        scale = _scales(design, fixed, term_scale)
        design /= scale

        ridge = np.diag(np.r_[np.full(fixed, ADJUSTMENT_SD**-2), np.full(count, count / 4)])
        start = np.zeros(len(center))
        start[: int(loss.has_intercept)] = loss.null_intercept()
        pilot = newton(loss, design, penalty=ridge, start=start, tolerance=1e-6)
        hessian = pilot.information + ridge
        dispersion = loss.dispersion(pilot.eta, np.trace(solve(hessian, pilot.information)))
        if dispersion > 1 and not loss.quadratic:
            # Where variance grows faster than the mean, Pearson's ratio understates the errors.
            bread = invert(hessian)[:, fixed:]
            actual = np.sum((loss.scores(pilot.eta, design) @ bread) ** 2)
            dispersion = max(dispersion, actual / np.sum(bread * (pilot.information @ bread)))
        inverse, confounding, information = profile_out(hessian, fixed)

        if loss.quadratic:
            design, loss = _reduced(design, loss)
        origin = np.zeros(len(center))
        origin[:fixed] = pilot.coefficients[:fixed] + confounding @ pilot.coefficients[fixed:]
        transform, directions = np.eye(len(center)), root(dispersion * inverse)
        transform[: len(directions), :fixed] = directions
        transform[fixed:, :fixed] = -confounding.T
        information = information / dispersion
        return cls(
            terms,
            data,
            design,
            loss,
            float(dispersion),
            origin,
            transform,
            information,
            pilot.coefficients,
            center,
            scale,
            outcome_center,
            outcome_scale,
        )

    def original(self, coefficients: Array) -> Array:
        """``[..., column]`` in the data's own units."""
        restored = coefficients * self.outcome_scale / self.scale
        if not self.data.outcome_kind.timed:
            restored[..., 0] += self.outcome_center - restored @ self.center
        return restored

    def model(self, coefficients: Array) -> BasisModel:
        """Of coefficients in the data's own units."""
        return BasisModel(
            terms=self.terms,
            covariate_names=self.data.covariate_names,
            has_intercept=not self.data.outcome_kind.timed,
            link=self.data.outcome_kind.link,
            coefficients=coefficients,
        )

    def posterior(self, prior: Prior) -> Posterior:
        adjusters = len(self.origin) - len(self.information)
        linear = np.hstack([np.eye(len(self.origin), adjusters) / ADJUSTMENT_SD, self.design.T])
        return Posterior(
            prior=prior,
            design=self.transform @ linear,
            offset=self.origin @ linear,
            adjusters=adjusters,
            outcome=self.loss.state,
            continuous=bool(self.loss.quadratic),
            pilot_dispersion=self.dispersion,
            total_weight=float(self.data.weights.sum()),
        )

    def sample(
        self,
        prior: Prior,
        config: SamplerConfig,
        context: Context,
        seen: Prior | None = None,
        by_exposure: Mapping[str, Callable[[Array], Array]] | None = None,
    ) -> dict[str, Any]:
        """A ``PosteriorModel``'s fields. The likelihood has the effects of ``seen``, if given.
        ``by_exposure`` are further draws to keep, as functions of the positions."""
        data, posterior = self.data, self.posterior(seen or prior)
        dims = "chain", "draw"

        def kept(positions: Array) -> xr.Dataset:
            departures = positions[..., prior.size : prior.size + posterior.adjusters]
            effects = effects_at(prior, positions, len(self.information))
            coefficients = self.origin + np.dstack([departures, effects]) @ self.transform
            found = xr.Dataset({"coefficients": ((*dims, "column"), coefficients)})
            if posterior.continuous:
                variance = self.dispersion * self.outcome_scale**2 * np.exp(positions[..., -1])
                found["residual_variance"] = dims, variance
            for name, derive in (by_exposure or {}).items():
                found[name] = (*dims, "exposure"), derive(positions)
            return found

        run, report = sample(posterior, kept, config, context)
        draws = self.original(run.draws["coefficients"].to_numpy())
        mean = self.model(draws.mean(axis=(0, 1)))
        extras = run.draws.drop_vars("coefficients").assign(diverging=(dims, run.diverging))
        debiased = context.intervals and config.interval == "debiased"
        return attrs.asdict(mean, recurse=False) | {
            "draws": draws,
            "extras": extras,
            "report": report,
            "inference": debias(mean, data) if debiased else None,
            "credible": config.interval == "posterior",
            "converged": report.converged and not run.diverged,
            "notes": report.notes() + _divergences(run),
        }


def _scales(design: Array, fixed: int, term_scale: float | None) -> Array:
    """``[column]``: the units in which the priors are stated."""
    scale = design.std(axis=0)
    for place, column in enumerate(design[:, :fixed].T):
        if len(np.unique(column)) <= 2:  # A rare category's prior is no wider than a common one's.
            scale[place] = np.ptp(column)
    if term_scale:
        scale[fixed:] = term_scale
    return np.where(scale == 0, 1, scale)


def _reduced(design: Array, loss: Likelihood) -> tuple[Array, Likelihood]:
    """The same sum of squares from a triangle, so that no step costs more with more rows."""
    weighted = np.column_stack([design, loss.state.outcome]) * np.sqrt(loss.weights)[:, None]
    triangle = np.asarray(np.linalg.qr(weighted, mode="r"))
    return triangle[:, :-1], Likelihood.of(loss.kind, triangle[:, -1], np.ones(len(triangle)))


def _divergences(run: Samples) -> tuple[Note, ...]:
    if not run.diverged:
        return ()
    text = (
        f"{run.diverging.sum():,} of {run.diverging.size:,} draws diverged with target_accept="
        f"{run.target_accept:.4g}, so the posterior may be biased. Try a higher one."
    )
    return (Note(text, "caution"),)
