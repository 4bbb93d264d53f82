"""The fitted index, with its weights, slope and test."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np
from scipy import special

from mixhub import Customary, MixhubError, parameter_table, selection
from mixhub.numerics import (
    Adjustment,
    BasisModel,
    Covariates,
    ProductScores,
    QuantileScores,
    Separated,
    Terms,
    full_model,
    newton,
    require_at_most,
)

from ._holdouts import Holdout, Shape, run_holdouts
from ._intervals import contradicts, covering_se, null_variance
from ._permutation import permutation_p_value
from ._weights import IndexProblem, shares

if TYPE_CHECKING:
    import xarray as xr

    from mixhub import Context, MixtureData
    from mixhub.numerics import Array, Mask

    from . import WqsConfig

MAX_MEMBERS = 2000  # Each of a thousand samples costs the rows times their square.
SIGNS = {"positive": (1,), "negative": (-1,), "both": (1, -1)}
UNCERTAIN_SIZE = (
    "The held-out rows show an association (see holdout_p_value), but the index's interval holds "
    "zero once it allows for the weights being estimated."
)


@attrs.frozen(eq=False, kw_only=True)
class WqsModel(BasisModel):
    """The members are the exposures and then any scored pairs. ``weights [index, member]`` sum to
    1 for each index, and ``spread [statistic, member]`` is their signed bootstrap distribution."""

    signs: tuple[int, ...]
    exposure_names: tuple[str, ...]
    weights: Array
    spread: Array
    parameter_names: tuple[str, ...]
    by_holdout: Array  # [holdout, parameter]
    se: Array  # [parameter]
    p_value: Array  # [parameter]
    holdout_p_value: float
    rejected: Mask  # [index]: whether its test lets it select
    permutation_p_value: float | None = None
    paired: ProductScores | None = None

    @property
    def customary(self) -> Customary:
        step = f"one of {self.quantile_groups} quantile groups"
        words = f"the index's slope, the effect of raising the weighted index by {step}"
        if len(self.terms.names) > len(self.signs):
            words += ", apart from its square or products"
        return Customary(["index", "index_positive", "index_negative"], words)

    def summary(self) -> xr.Dataset:
        count = len(self.exposure_names)
        signed = np.array(self.signs) @ self.weights
        summary = parameter_table(
            self.parameter_names, self.by_holdout.mean(axis=0), self.se, self.df
        ).assign_coords(exposure=list(self.exposure_names), holdout=range(len(self.by_holdout)))
        summary["parameters"].loc[:, "p_value"] = self.p_value
        spread = zip(("weight_sd", "weight_lower", "weight_upper"), self.spread, strict=True)
        summary = summary.assign(
            weight=("exposure", signed[:count]), index_by_holdout=("holdout", self.by_holdout[:, 0])
        ).assign({name: ("exposure", values[:count]) for name, values in spread})
        if len(self.signs) > 1:
            summary["weight_positive"] = "exposure", self.weights[0, :count]
            summary["weight_negative"] = "exposure", self.weights[1, :count]
        if self.paired is not None:
            summary["pair_weight"] = self.paired.by_pair(signed[count:]).assign_attrs(by_split=1)
        summary["holdout_p_value"] = (), self.holdout_p_value, {"test": "holdout"}
        if self.permutation_p_value is not None:
            summary["permutation_p_value"] = (), self.permutation_p_value, {"test": "permutation"}
        return summary

    def select(self, data: MixtureData, threshold: float | None) -> xr.Dataset:
        count, weights = len(self.exposure_names), self.weights
        # Weights sum to 1 even in an index of noise, so the weaker of two is scaled down.
        if len(weights) > 1:
            slopes = np.abs(self.coefficients[self.term_columns])
            weights = weights * (slopes / slopes.max())[:, None]
        heavy = weights >= (threshold or 1 / weights.shape[1])
        selected, importance = heavy[self.rejected].sum(axis=0) > 0, weights.max(axis=0)
        pairs = (selected[count:], importance[count:]) if self.paired is not None else ()
        return selection(data, selected[:count], importance[:count], *pairs)


def fit_wqs(data: MixtureData, config: WqsConfig, context: Context) -> WqsModel:
    count = len(data.exposure_names) + (len(data.pairs) if config.pairs else 0)
    advice = "Leave out pairs=" if config.pairs else "Use enet"
    require_at_most(count, MAX_MEMBERS, "members in its index", advice)
    scores = QuantileScores.of(data, config.quantiles)
    members, notes, paired = Terms(scores), scores.notes, None
    if config.pairs and len(data.pairs):
        paired = ProductScores.of(data, config.quantiles)
        members = Terms(scores, paired)
    shape = Shape(
        members,
        Covariates.of(data, config.modified_by, "modified_by"),
        config.squared,
        (config.quantiles - 1) / 2,
    )
    problem, direction = IndexProblem.of(data, members, config.ties), config.direction
    if direction == "auto":
        direction = min(("positive", "negative"), key=lambda name: problem.fit(SIGNS[name]).loss[0])
        notes.append(f"The data chose the {direction} direction.")
    signs = SIGNS[direction]
    holdouts = run_holdouts(problem, signs, shape, config, context)
    weights = shares(np.sum([each.weights for each in holdouts], axis=0))
    if not weights.any():
        notes.append(f"No exposure acts in the {direction} direction, so all count equally.")

    terms, slopes = shape.terms(weights), np.array([each.slopes for each in holdouts])
    # Two indices also report their sum, the slope when every score rises.
    reported = np.eye(len(terms.names)) if len(signs) == 1 else np.array([[1, 1], [1, 0], [0, 1]])
    by_holdout, df = slopes @ reported.T, float(np.mean([each.df for each in holdouts]))
    variances = np.array(
        [(reported @ each.covariance @ reported.T).diagonal() for each in holdouts]
    )
    share = float(np.mean([each.validation.mean() for each in holdouts]))
    null_se = np.sqrt(null_variance(by_holdout, variances, share))
    holdout_p_value = float(_p_values(by_holdout, null_se, df, signs, config.direction)[0])
    if config.permutations:
        permuted = permutation_p_value(problem, config.direction, config.permutations, context.rng)
        rejected = np.full(len(signs), permuted <= config.alpha)
    else:
        permuted, own = None, slice(1, 3) if len(signs) > 1 else slice(1)
        # A slope against its index's direction says nothing for the index's members.
        beyond = np.array(signs) * by_holdout.mean(axis=0)[own] / null_se[own].clip(1e-300)
        rejected = 2 * special.stdtr(df, -beyond.clip(min=0)) <= config.alpha
    if not rejected.any():
        notes.append("The test of the index finds no association, so no exposure is selected.")
    model = WqsModel(
        terms=terms,
        covariate_names=data.covariate_names,
        has_intercept=problem.loss.has_intercept,
        link=problem.loss.link,
        coefficients=_coefficients(problem, terms, slopes.mean(axis=0), holdouts),
        df=df,
        ties=config.ties,
        quantile_groups=config.quantiles,
        notes=tuple(notes),
        signs=signs,
        exposure_names=data.exposure_names,
        weights=weights,
        spread=_spread(np.vstack([each.sample_weights for each in holdouts]), signs),
        parameter_names=terms.names if len(signs) == 1 else ("index", *terms.names),
        by_holdout=by_holdout,
        se=np.full(len(reported), np.nan),
        p_value=np.full(len(reported), np.nan),
        holdout_p_value=holdout_p_value,
        rejected=rejected,
        permutation_p_value=permuted,
        paired=paired,
    )
    return _with_intervals(model, variances, shape, data, config) if context.intervals else model


def _coefficients(
    problem: IndexProblem, terms: Terms, slopes: Array, holdouts: list[Holdout]
) -> Array:
    """The mean slopes, after the intercept and covariates that go with them. One split has a
    model of its own, on the validation rows; several have only all the rows in common."""
    if not problem.fixed:
        return slopes
    rows = problem.take(holdouts[0].validation) if len(holdouts) == 1 else problem
    adjustment = Adjustment.standardised(rows.data, rows.loss.has_intercept)
    offset, start = terms(rows.data) @ slopes, rows.loss.start(rows.fixed)
    fit = newton(rows.loss, adjustment(rows.data), start=start, offset=offset - offset.mean())
    adjusting = adjustment.original(fit.coefficients)
    if adjustment.intercept:
        adjusting[0] -= offset.mean()
    return np.r_[adjusting, slopes]


def _spread(sample_weights: Array, signs: tuple[int, ...]) -> Array:
    signed = np.array(signs) @ sample_weights[sample_weights.any(axis=(1, 2))]
    if len(signed) < 2:
        return np.full((3, signed.shape[1]), np.nan)
    return np.vstack([signed.std(axis=0, ddof=1), np.quantile(signed, [0.025, 0.975], axis=0)])


def _p_values(
    by_holdout: Array, se: Array, df: float, signs: tuple[int, ...], direction: str
) -> Array:
    """``[parameter]``: Wald tests of the mean slopes."""
    t = by_holdout.mean(axis=0) / np.where(se > 0, se, np.nan)
    against = np.abs(t)
    if direction == "auto":
        # Each direction is tested at half the level, so choosing between them is allowed for.
        against[0] = max(signs[0] * t[0], 0)
    return 2 * special.stdtr(df, -against)


def _with_intervals(
    model: WqsModel, variances: Array, shape: Shape, data: MixtureData, config: WqsConfig
) -> WqsModel:
    """Add the slopes' errors, from their validation ``variances [split, parameter]``, and the
    unconstrained model that contains this one, from which effects take intervals."""
    slopes, notes, caveat = model.by_holdout, list(model.notes), ""
    se = np.sqrt(variances.mean(axis=0) + slopes.var(axis=0, ddof=min(len(slopes) - 1, 1)))
    try:
        full = full_model(shape.unconstrained(data), data, ties=config.ties)
    except Separated:
        raise  # The index is not shrunken, so its slope has no more meaning than that model's.
    except MixhubError as error:
        model = attrs.evolve(model, withheld=f"intervals need the unconstrained model: {error}")
        caveat = "The unconstrained model could not be fitted."
    else:
        model = attrs.evolve(model, inference=full)
        if config.squared or config.modified_by:
            caveat = "The index is squared or modified."
        elif len(model.signs) == 1 and contradicts(full, model.signs[0]):
            caveat = "Some exposures clearly act against the index's direction."
        elif config.interval == "covering":
            se[0], model = covering_se(full, slopes[:, 0].mean()), attrs.evolve(model, df=full.df)
    if caveat:
        notes.append(f"{caveat} So the interval of the index takes its weights as estimated.")
    if len(model.signs) > 1:
        notes.append("The interval of each direction's index takes its weights as estimated.")
    p_value = _p_values(slopes, se, model.df, model.signs, config.direction)
    if model.permutation_p_value is not None:
        p_value[0] = model.permutation_p_value
    if model.holdout_p_value < 0.05 <= p_value[0]:
        notes.append(UNCERTAIN_SIZE)
    return attrs.evolve(model, se=se, p_value=p_value, notes=tuple(notes))
