"""What a fit says, in forms that can be compared with the truth or with another fit."""

from collections.abc import Callable

import attrs
import numpy as np

from mixhub.contract.arrays import Array
from mixhub.contract.records import SCALES, Estimate
from mixhub.data.mixture import MixtureData, Rows
from mixhub.fitting.fit import Fit
from mixhub.fitting.fitted import Fitted
from mixhub.numerics import BasisModel, Linear, Terms, fit_basis, relink

Predict = Callable[[Rows], Array]


def parts(fitted: Fitted) -> list[Fitted]:
    """The joint model, or else the separate ones."""
    return list((fitted.by_exposure or {0: fitted}).values())


def predictor(fitted: Fitted) -> Predict:
    """On the outcome's usual link; the sum of the separate models if there is no joint one."""
    link = fitted.data.outcome_kind.link
    return lambda rows: np.sum(
        [relink(part.predict(rows), part.link, link) for part in parts(fitted)], axis=0
    )


def own_estimates(fit: Fit) -> list[Estimate]:
    """By name, since their order may follow the exposures'."""
    estimates = fit.fits[0].record.estimates
    return sorted(estimates() if estimates else (), key=lambda each: each.name)


def answer(fit: Fit, rows: Rows) -> Array:
    """The predictions for these rows, or the estimates of a model that does not predict."""
    if fit.fits[0].record.target is None:
        return np.array([each.value for each in own_estimates(fit)])
    return predictor(fit.fits[0])(rows)


def slope(predict: Predict, rows: Rows, field: str = "exposures", column: int = 0) -> Array:
    """The line that best fits the change in predictions when one column alone is swapped between
    rows, per standard deviation. It suits curves and steps, and is ``[draw]`` for draws."""
    values = getattr(rows, field).copy()
    step = (values[::-1, column] - values[:, column]) / values[:, column].std()
    values[:, column] = values[::-1, column].copy()
    change = predict(attrs.evolve(rows.as_rows(), **{field: values})) - predict(rows.as_rows())
    return change @ step / (step @ step)


def fitted_slope(fit: Fit) -> float:
    """Of the first exposure, in the rows that were fitted."""
    return float(slope(predictor(fit.fits[0]), fit.data))


def reference(data: MixtureData) -> tuple[BasisModel, MixtureData]:
    """Maximum likelihood on the two exposures that have an effect, and the rows that it takes."""
    active = data.with_exposures(np.arange(min(2, len(data.exposure_names))))
    return fit_basis(Terms(Linear.of(active)), active), active


def reference_slope(data: MixtureData, field: str = "exposures", column: int = 0) -> float:
    model, rows = reference(data)
    return float(slope(model.predict, rows, field, column))


def intervals(fit: Fit, *estimands: str) -> dict[str, tuple[float, float]]:
    """The centre and standard error behind the intervals that a user would get: of the first
    element of each of ``estimands``, and of each of the model's own estimates."""
    found = {}
    if estimands and fit.fits[0].record.target is not None:
        effects = fit.effects(estimands=list(estimands), resamples=20)
        usual = SCALES[fit.data.outcome_kind.usual_scale(fit.data)]
        for name in sorted(set(estimands) & set(map(str, effects))):
            table = effects[name].sel(stat=["lower", "upper"]).transpose(..., "stat")
            limits = table.to_numpy().reshape(-1, 2)[0]
            lower, upper = np.log(limits) if usual.is_ratio else limits
            found[f"the {name} effect"] = (lower + upper) / 2, (upper - lower) / 3.92
    for each in own_estimates(fit):
        working = np.log if each.scale.is_ratio else np.asarray
        errors = [] if each.se is None else [each.se]
        if each.draws is not None:
            errors.append(float(np.std(working(each.draws))))
        if each.influence is not None:
            errors.append(float(np.linalg.norm(each.influence)))
        found[repr(each.name)] = float(working(each.value)), min(errors, default=np.nan)
    return {name: pair for name, pair in found.items() if np.isfinite(pair).all()}
