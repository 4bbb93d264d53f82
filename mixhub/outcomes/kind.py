"""What every kind of outcome says about itself."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import attrs
import numpy as np

from mixhub.contract.records import SCALES, Scale
from mixhub.numerics.likelihoods import CANONICAL_LINK, Likelihood
from mixhub.numerics.links import LINKS

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray, Mask
    from mixhub.data.mixture import MixtureData, Rows

NO_RISKS = (
    "averages risks, which matched sets, a case-cohort sample and recurrent events do not give"
)

Predictor = Callable[["Rows"], "Array"]


@attrs.frozen
class Measure:
    """A predicted ``quantity``, which is contrasted and pooled on the scale of ``link``.

    With a ``scale`` it is reported as an effect. Without one it is reported as a level, whose
    interval the link keeps within what the outcome can be. An ``optional`` one is NaN, and no
    fault, from a model that does not predict its quantity.
    """

    quantity: (
        str  # mean; or log_hazard, survival, restricted_mean, incidence or log_subdistribution
    )
    link: str = "identity"
    scale: Scale | None = None
    optional: bool = False

    def report(self, working: Array) -> Array:
        if self.scale is None:
            return LINKS[self.link].inverse(working)
        return np.exp(working) if self.scale.is_ratio else working

    def se_factor(self, working: Array) -> Array:
        """A level's standard error is as it is reported, and a ratio's is that of its log."""
        return LINKS[self.link].slope(working) if self.scale is None else np.ones_like(working)


def effect_measures(**measured: tuple[str, str]) -> dict[str, Measure]:
    """Measures by the name of their scale, from each one's quantity and link."""
    return {name: Measure(*how, SCALES[name]) for name, how in measured.items()}


class Planted(NamedTuple):
    """A simulated outcome, as ``fields`` of the data, and what is ``known`` for its ``Truth``."""

    fields: dict[str, Any]
    known: dict[str, Any]


class Assumption(NamedTuple):
    """What every model of a kind of outcome assumes, with its ``test``, which gives a p value."""

    name: str
    test: Callable[[MixtureData], float]
    caution: str


class OutcomeKind(abc.ABC):
    """A kind of outcome: its likelihood, scales, held-out measures and simulator.

    ``case`` is the word for a row whose outcome is 1, if the outcome is an indicator. ``timed``
    says that rows have follow-up, and effects a time. ``bounds`` are those of the mean.
    ``response`` is what curves show, and ``wording`` names a scale in the outcome's own terms.
    ``as_analysed`` follows "We analysed", given the ``column`` and the ``outcome`` with its case.
    ``plants_in_place`` says that ``plant`` needs each row's own follow-up or set, and reads the
    outcome only as totals.
    A ``categorical`` outcome holds positions in the data's ``categories``. If it is answered
    ``by_category``, each is compared with a reference. ``not_averaged`` is why it refuses to
    average over the covariates.
    """

    name: ClassVar[str]
    as_analysed: ClassVar[str]
    case: ClassVar[str | None] = None
    timed: ClassVar[bool] = False
    categorical: ClassVar[bool] = False
    by_category: ClassVar[bool] = False
    assumptions: ClassVar[tuple[Assumption, ...]] = ()
    bounds: ClassVar[tuple[float, float]]
    response: ClassVar[Measure]
    metrics: ClassVar[tuple[str, ...]]
    wording: ClassVar[dict[str, str]] = {}
    plants_in_place: ClassVar[bool] = False
    not_averaged: ClassVar[str | None] = None
    usual_ratio: ClassVar[str | None] = None  # What its plain regression gives, in a sentence.

    def __repr__(self) -> str:
        return f"<{self.name} outcome>"

    @property
    def link(self) -> str:
        return CANONICAL_LINK[self.name]

    def likelihood(self, data: MixtureData, ties: str = "efron") -> Likelihood:
        return Likelihood.of(self.name, data.outcome, data.weights)

    def exact_likelihood(self, data: MixtureData, ties: str = "efron") -> Likelihood:
        """For Newton's method, where compiled solvers have only an approximation."""
        return self.likelihood(data, ties)

    @property
    def relative(self) -> bool:
        """Whether the design hides the outcome's level, so that the response too is a ratio."""
        return self.response.scale is not None

    @abc.abstractmethod
    def links(self, data: MixtureData) -> tuple[str, ...]:
        """The links on which a model of these data may predict."""

    @abc.abstractmethod
    def scales(self, data: MixtureData) -> dict[str, Measure]:
        """The scales of effects, the usual one first."""

    def usual_scale(self, data: MixtureData) -> str:
        return next(iter(self.scales(data)))

    def scale_on(self, link: str, data: MixtureData) -> Scale | None:
        """The scale on which a difference in the linear predictor is the effect."""
        suitable = [each.scale for each in self.scales(data).values() if each.link == link]
        # A logged outcome's difference is also a ratio, which reads better.
        return max(filter(None, suitable), key=lambda scale: scale.is_ratio, default=None)

    @property
    def relative_risk(self) -> Measure | None:
        """The log risk behind the excess risk due to interaction, a difference of ratios."""
        return None

    @property
    def can_separate(self) -> bool:
        """Whether rows can sit at a bound of the mean, and so make a coefficient infinite."""
        return bool(np.isfinite(self.bounds[0]))

    @property
    def takes_cut(self) -> bool:
        """Whether held-out measures must be told who counts as a case."""
        return not (self.case or self.categorical)

    def sides(self, outcome: Array, data: MixtureData) -> tuple[Mask, Mask]:
        """Which values of the ``outcome`` are cases, and which controls, if it takes no cut."""
        return outcome > 0, outcome <= 0

    def extremes(self, data: MixtureData) -> dict[str, Mask]:
        """Sets of rows, by their description. A group within one has an infinite coefficient."""
        found = {"no cases": data.outcome == self.bounds[0]}
        return found if self.timed else found | {"only cases": data.outcome == self.bounds[1]}

    def fold_groups(self, outcome: Array, unit: IntArray) -> Array:
        """``[unit]``: whole numbers, over each of which folds are spread evenly."""
        return 1.0 * (np.bincount(unit, outcome) > 0) if self.case else np.zeros(unit.max() + 1)

    def words(self, data: MixtureData) -> dict[str, str]:
        """The ``wording`` that depends on the data."""
        return {}

    def informative_rows(self, outcome: Array) -> int:
        """How many rows limit the size of a model."""
        return int(np.count_nonzero(outcome))

    @abc.abstractmethod
    def draw(self, eta: Array, rng: np.random.Generator) -> dict[str, Array]:
        """An outcome from the linear predictor, as columns named after the options of ``load``."""

    @abc.abstractmethod
    def noise_variance(self, data: MixtureData) -> float:
        """On the link scale (Nakagawa and Schielzeth 2013)."""

    @abc.abstractmethod
    def plant(self, data: MixtureData, predictor: Predictor, rng: np.random.Generator) -> Planted:
        """A new outcome that follows ``predictor``, and is otherwise like that of ``data``."""


def intercept_for(risk_at: Callable[[float], Array], share: float, eta: Array) -> float:
    """The intercept that gives this ``share`` of cases."""
    from scipy import optimize

    reach = np.abs(eta).max() + 40
    with np.errstate(over="ignore"):
        return optimize.brentq(lambda shift: risk_at(shift).mean() - share, -reach, reach)
