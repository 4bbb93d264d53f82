"""Core's estimands, in the same records as a plugin's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mixhub.contract.errors import MixhubError, suggest
from mixhub.contract.records import Estimand
from mixhub.data.mixture import MAX_PAIRED_EXPOSURES
from mixhub.estimands.contrasts import Contrast, offered
from mixhub.estimands.mediation import MEDIATION, SINGLE_MEDIATION
from mixhub.estimands.modification import effects_by_level
from mixhub.estimands.policy_effects import POLICY_EFFECT
from mixhub.estimands.profiles import DOUBLED, GRID, HELD, HIGH, LOW, QUANTILES, Profiles
from mixhub.estimands.visits import OVER_VISITS
from mixhub.estimands.windows import WINDOW_ESTIMANDS

if TYPE_CHECKING:
    from mixhub.contract.arrays import IntArray
    from mixhub.contract.registry import Registry
    from mixhub.estimands.inquiry import Inquiry, Variable
    from mixhub.fitting.fitted import Fitted

_FOLLOW_UP_POINTS = 25


def _always(fitted: Fitted) -> bool:
    return True


def _has_pairs(fitted: Fitted) -> bool:
    return 2 <= len(fitted.data.chemical_names) <= MAX_PAIRED_EXPOSURES


def _has_relative_risks(fitted: Fitted) -> bool:
    if fitted.spec.can("competing"):
        return False
    return _has_pairs(fitted) and fitted.data.outcome_kind.relative_risk is not None


def _responds_as(quantity: str) -> Callable[[Fitted], bool]:
    return lambda fitted: fitted.data.outcome_kind.response.quantity == quantity


def _can_double(fitted: Fitted) -> bool:
    return all(fitted.data.log_exposures) and not fitted.contrasts_ranks


def _mixture(profiles: Profiles) -> Contrast:
    return Contrast([profiles.add(HIGH)], [profiles.add(LOW)])


def _single(profiles: Profiles) -> Contrast:
    each = profiles.exposures
    return Contrast([profiles.add(HELD, each, HIGH)], [profiles.add(HELD, each, LOW)])


def _interaction(profiles: Profiles) -> Contrast:
    neither, only_second, only_first, both = profiles.corners
    return Contrast([both, neither], [only_first, only_second])


def _reri(profiles: Profiles) -> Contrast:
    relative_risk = profiles.data.outcome_kind.relative_risk
    assert relative_risk is not None
    excess = {"": relative_risk}
    return _interaction(profiles)._replace(measures=excess, relative_to=profiles.corners[0])


def _response(profiles: Profiles, along: IntArray, *held: Any) -> Contrast:
    """The response ``along`` some profiles; against the one ``held``, if it is only a ratio."""
    if not (kind := profiles.data.outcome_kind).relative:
        return Contrast([along])
    return Contrast([along], [profiles.add(*held)], measures={"": kind.response})


def _curve(profiles: Profiles) -> Contrast:
    each = profiles.exposures[:, None]
    curve = _response(profiles, profiles.add(HELD, each, GRID), HELD, each, HELD)
    return curve._replace(labels={"quantile": QUANTILES})


def _mixture_curve(profiles: Profiles) -> Contrast:
    median = GRID[[len(GRID) // 2]]
    return Contrast([profiles.add(GRID)], [profiles.add(median)], labels={"quantile": QUANTILES})


def _group_effect(profiles: Profiles) -> Contrast:
    names = list(profiles.data.groups)
    high, low = (profiles.add(first_at=at, group=np.arange(len(names))) for at in (HIGH, LOW))
    return Contrast([high], [low], labels={"group": names})


def _doubling(profiles: Profiles) -> Contrast:
    each = profiles.exposures
    return Contrast([profiles.add(HELD, each, DOUBLED)], [profiles.add(HELD, each, HELD)])


def _mixture_doubling(profiles: Profiles) -> Contrast:
    return Contrast([profiles.add(DOUBLED)], [profiles.add(HELD)])


def _over_follow_up(profiles: Profiles) -> Contrast:
    follow_up = np.arange(1, _FOLLOW_UP_POINTS + 1) / _FOLLOW_UP_POINTS
    return Contrast([profiles.add([LOW, HELD, HIGH])], follow_up=follow_up)


def _surface(inquiry: Inquiry) -> dict[str, Variable]:
    """The predicted response over the pair that interacts most; NaN for the other pairs."""
    if "interaction" not in inquiry.contrasts:
        return {}
    interactions = [each.estimate["interaction"][:, 0, 0] for each in inquiry.imputed]
    strength = np.nan_to_num(np.abs(np.mean(interactions, axis=0)))
    if not strength.any():
        return {}
    strongest, grid = int(strength.argmax()), GRID[1::2]
    first, second = np.transpose(np.triu_indices(len(inquiry.data.chemical_names), 1))[strongest]
    dims = "first_quantile", "second_quantile"

    def over_the_pair(profiles: Profiles) -> Contrast:
        return _response(profiles, profiles.add(HELD, first, grid[:, None], second, grid), [[HELD]])

    (plan,) = inquiry.plans([Estimand("surface", dims, _always, over_the_pair)])
    contrast = plan.contrasts["surface"]
    mean = np.mean([plan(fitted)["surface"].estimate for fitted in inquiry.fit.fits], axis=0)
    labelled, values = inquiry.variable(contrast.measures[""].report(mean)[..., None], contrast)
    table = np.full((len(strength), *values.shape[:-1]), np.nan)
    table[strongest] = values[..., 0]
    inquiry.labels.update(dict.fromkeys(dims, QUANTILES[1::2]))
    return {"surface": (("pair", *labelled[:-1]), table)}


def _by_level(inquiry: Inquiry) -> dict[str, Variable]:
    estimands = [MIXTURE, SINGLE, *(each for each in WINDOW_ESTIMANDS if each.contrast)]
    return effects_by_level(inquiry, offered(inquiry.fit.fits[0], estimands))


MIXTURE = Estimand("mixture", (), _always, _mixture, scored=True)
SINGLE = Estimand("single", ("exposure",), _always, _single, joint=False, scored=True)
CURVE = Estimand("curve", ("exposure", "quantile"), _always, _curve, joint=False, scored=True)


_BUILT_IN = [
    MIXTURE,
    SINGLE,
    Estimand("interaction", ("pair",), _has_pairs, _interaction, scored=True),
    CURVE,
    Estimand("mixture_curve", ("quantile",), _always, _mixture_curve),
    Estimand("group_effect", ("group",), lambda fit: bool(fit.data.groups), _group_effect),
    *OVER_VISITS,
    Estimand("doubling", ("exposure",), _can_double, _doubling, joint=False),
    Estimand("mixture_doubling", (), _can_double, _mixture_doubling),
    Estimand("reri", ("pair",), _has_relative_risks, _reri),
    Estimand("surface", ("pair", "first_quantile", "second_quantile"), _has_pairs, derive=_surface),
    Estimand("survival_curve", ("profile",), _responds_as("survival"), _over_follow_up),
    Estimand("incidence_curve", ("profile",), _responds_as("incidence"), _over_follow_up),
    Estimand(
        "by_level",
        ("level",),
        lambda fit: fit.data.modifier is not None,
        derive=_by_level,
        joint=False,
        by_window=True,
    ),
    POLICY_EFFECT,
    MEDIATION,
    SINGLE_MEDIATION,
    *WINDOW_ESTIMANDS,
]


def known_estimands(registry: Registry) -> dict[str, Estimand]:
    """Core's estimands and then the plugins', by name."""
    return registry.named("mixhub_estimands", Estimand, _BUILT_IN)


def find_estimands(names: Sequence[str] | None, registry: Registry) -> list[Estimand]:
    """The estimands of these names, or else the default ones."""
    known = known_estimands(registry)
    if names is None:
        return [each for each in known.values() if each.default]
    for name in names:
        if name not in known:
            raise MixhubError(f"estimands= names {name!r}. {suggest(name, known)}")
    return [known[name] for name in dict.fromkeys(names)]
