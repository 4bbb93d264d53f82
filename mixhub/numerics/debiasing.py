"""The one route to intervals after shrinkage or a search.

A shrunken estimate is biased by an unknown amount, so its intervals come from another fit of
every term that it might have used. Which one depends on the cases that there are for each term:

    ample (``has_few_cases``)   the full model, by maximum likelihood
    fewer, down to 1/2          one Newton step from a cross-validated fit, if there is one
    fewer, down to 3            the full model by Firth's method, for those who call ``full_model``
    fewer still                 none, with the reason

Least squares is unbiased at any size, so it needs only more rows than terms.
"""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, TypeVar

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError, Unidentified
from mixhub.numerics.basis_model import BasisModel, Separated, fit_basis, model_width
from mixhub.numerics.bias_reduction import NEARLY_SEPARATED, bias_reduced
from mixhub.numerics.covariance import CentredDesign
from mixhub.numerics.likelihoods import likelihood
from mixhub.numerics.linear import independent_columns, invert, solve
from mixhub.numerics.small_sample import AMPLE_CASES, has_few_cases, informative_rows
from mixhub.numerics.terms import Linear, Products, Terms

if TYPE_CHECKING:
    from collections.abc import Callable

    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData

Shrunken = TypeVar("Shrunken", bound=BasisModel)

MAX_TERMS = 2000  # A Newton step costs the rows times their square.
# Set by simulation: the cases a term down to which each fit's intervals were seen to cover.
CASES_FOR_FULL_MODEL = 3
_CASES_FOR_DEBIASING = 0.5
_ROWS_FOR_DEBIASING = 2
_ROWS_FOR_OVERLAP = 1000  # Of cases, and of the rest.


def with_intervals(
    model: Shrunken, data: MixtureData, tuned: Callable[[], Array] | None = None
) -> Shrunken:
    """A shrunken or searched ``model`` with its ``inference``, or with the reason ``withheld``.

    That is the unpenalised fit of all its terms, or with few cases a term, one Newton step towards
    it. The step starts from ``tuned()``, the coefficients at the least cross-validated deviance.
    Without those, few cases mean no interval: one step cannot undo arbitrary shrinkage.
    """
    try:
        return attrs.evolve(model, inference=_inference(model, data, tuned))
    except MixhubError as error:
        return attrs.evolve(model, withheld=str(error))


def full_model(terms: Terms, data: MixtureData, *, ties: str = "efron") -> BasisModel:
    """The unpenalised fit of ``terms``, less its bias if cases are few. Raises ``Unidentified``,
    with the reason, if its intervals would not be valid."""
    _require_room(terms, data, CASES_FOR_FULL_MODEL)
    model = fit_basis(terms, data, ties=ties)
    model = bias_reduced(model, data) or model
    if model.withheld or not model.converged:
        raise Unidentified(NEARLY_SEPARATED)
    return model


def require_overlap(data: MixtureData) -> None:
    """Raise ``Separated`` if a line parts all the cases from the rest, though they are too many for
    that to be chance. The size of any effect is then set by a penalty or prior, not by the data."""
    if data.misses_visits:
        return
    # Overlap among some rows settles it, but their separation does not.
    if len(data) > 2 * _ROWS_FOR_OVERLAP and data.matched is None:
        sides = np.flatnonzero(data.outcome == 0), np.flatnonzero(data.outcome)
        some = np.concatenate([rows[:: 1 + len(rows) // _ROWS_FOR_OVERLAP] for rows in sides])
        if not _complete_separation(data.take(np.sort(some))):
            return
    if error := _complete_separation(data):
        raise error


def _complete_separation(data: MixtureData) -> Separated | None:
    terms = Terms(Linear.of(data))
    try:
        _require_room(terms, data, CASES_FOR_FULL_MODEL)
        fit_basis(terms, data, intervals=False)
    except Unidentified as error:
        if isinstance(error, Separated) and error.complete:
            return error
    return None


def _require_room(terms: Terms, data: MixtureData, cases_per_term: float) -> None:
    width = model_width(terms, data)
    cases, too_many = informative_rows(data), f"{width:,} terms are too many for a valid interval"
    exact = likelihood(data).quadratic
    if width > (len(data) - 1 if exact else len(data) / _ROWS_FOR_DEBIASING):
        obstacle = f"{too_many} from {len(data):,} rows"
    elif not exact and cases < (width - data.period_columns) * cases_per_term:
        obstacle = f"{too_many} from {cases:,} cases"
    elif width > MAX_TERMS:
        obstacle = f"intervals are limited to {MAX_TERMS:,} terms, and this has {width:,}"
    else:
        return
    paired = any(isinstance(block, Products) for block in terms.blocks)
    advice = ", or a method without pairs" if paired else ""
    raise Unidentified(f"{obstacle}. Use fewer exposures{advice}")


def _inference(
    model: BasisModel, data: MixtureData, tuned: Callable[[], Array] | None
) -> BasisModel:
    if tuned is None:
        _require_room(model.terms, data, AMPLE_CASES)
        return full_model(model.terms, data, ties=model.ties)
    if likelihood(data).quadratic or not has_few_cases(data, len(model.names)):
        with contextlib.suppress(Unidentified):  # Separation does not stop the debiasing step.
            return full_model(model.terms, data, ties=model.ties)
    _require_room(model.terms, data, _CASES_FOR_DEBIASING)
    return _debiased(attrs.evolve(model, coefficients=tuned()), data)


def _debiased(model: BasisModel, data: MixtureData) -> BasisModel:
    """One Newton step of the full likelihood from the penalised fit (Xia, Nan and Li 2023).

    Residuals are those of the penalised fit, which is not overfitted. The information is taken
    after the step: that of the shrunken fit is too large, and covered only 90% of strong effects.
    """
    design, eta = CentredDesign.of(model.terms, data, model.ties), model.predict(data)
    loss, columns = design.loss, design.columns
    information = design.information(eta)
    if aliased := sorted({*range(len(information))} - {*independent_columns(information)}):
        raise Unidentified(
            f"{model.names[aliased[0]]!r} cannot be told apart from the other terms without the "
            "penalty, so there is no valid interval. Leave it out"
        )
    scores = loss.scores(eta, columns)
    step = solve(information, scores.sum(axis=0))
    stepped = eta + columns @ step
    dispersion = loss.dispersion(eta, int(np.count_nonzero(model.coefficients)))
    inverse = invert(design.information(stepped))
    robust = design.needs_sandwich(eta, inverse, dispersion)
    errors = design.errors(
        stepped, inverse, dispersion, robust=robust, scores=scores, shrunken=True
    )
    shared = {field.name: getattr(model, field.name) for field in attrs.fields(BasisModel)}
    coefficients = model.coefficients + design.uncentred(step)
    return attrs.evolve(BasisModel(**shared), coefficients=coefficients, **errors)
