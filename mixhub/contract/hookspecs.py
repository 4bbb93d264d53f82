"""Every hook that a plugin may implement.

A plugin is a module named in the entry-point group ``mixhub.v1`` whose functions are marked
``@mixhub.hookimpl``. It names only the arguments that it needs.

The four working hooks (fit, select, score, survival estimand) go only to the plugin that declared
the method, and to any plugin's wrappers (``@hookimpl(wrapper=True)``). If the owner implements a
hook its answer is final, and ``None`` is an error. Otherwise core's default runs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    import xarray as xr

    from mixhub.contract.arrays import Array
    from mixhub.contract.model import Model
    from mixhub.contract.records import Estimand
    from mixhub.contract.specs import MethodSpec
    from mixhub.data.mixture import MixtureData, Rows
    from mixhub.estimands.baseline import Baseline
    from mixhub.estimands.survival import SurvivalCurves
    from mixhub.fitting.context import Context
    from mixhub.harness.metrics import Metric
    from mixhub.harness.study.scenario import Scenario

ENTRY_POINT_GROUP = "mixhub.v1"

hookspec = pluggy.HookspecMarker("mixhub")
hookimpl = pluggy.HookimplMarker("mixhub")


@hookspec
def mixhub_methods() -> Iterable[MethodSpec]:
    """Declare the plugin's methods.

    Called once, at discovery, for every command, so it must import nothing heavy. A name that
    two plugins declare is an error only when someone asks for it.
    """
    raise NotImplementedError


@hookspec(firstresult=True)
def mixhub_fit(method: str, data: MixtureData, config: Any, context: Context) -> Model:
    """Fit ``method`` and return a picklable model that predicts on the link scale.

    :param method: the name in the ``MethodSpec``.
    :param data: complete, numeric rows. Adjust for every covariate; change nothing in place.
    :param config: an instance of the spec's config class.
    :param context: the source of all randomness, folds and nested fits.

    Raise ``NotApplicable`` to decline the data and ``MixhubError`` for bad input.
    There is no default.
    """
    raise NotImplementedError


@hookspec(firstresult=True)
def mixhub_select(method: str, model: Model, data: MixtureData, config: Any) -> xr.Dataset:
    """Say which exposures, and pairs, the fitted model keeps. Build it with ``mixhub.selection``.

    :param data: the rows that ``model`` was fitted to.

    Called only for methods with the ``select`` capability. There is no default.
    """
    raise NotImplementedError


@hookspec(firstresult=True)
def mixhub_score(method: str, model: Model, data: MixtureData, rows: Rows, part: str) -> Array:
    """Return the risk score ``[row]`` on the link scale.

    :param data: the rows that ``model`` was fitted to.
    :param rows: the rows to score, prepared like ``data``.
    :param part: ``"total"``, or ``"exposures"`` to leave the covariates out.

    The default is ``mixhub.default_score``.
    """
    raise NotImplementedError


@hookspec(firstresult=True)
def mixhub_survival_estimand(
    method: str, model: Model, rows: Rows, times: Array, baseline: Baseline
) -> SurvivalCurves:
    """Return log hazard and survival by draw, row and time.

    :param rows: the profiles to predict. A draw must mean the same in every call.
    :param times: positive times within follow-up.
    :param baseline: a baseline hazard for ``model.predict``, fitted on first use.

    The default, ``mixhub.default_survival_estimand``, uses the model's ``cumulative_hazard`` or
    else assumes proportional hazards. Implement this when the method knows better.
    """
    raise NotImplementedError


@hookspec(firstresult=True)
def mixhub_versions(method: str) -> Mapping[str, str]:
    """Return the versions, by name, of whatever ``method`` runs outside Python, such as R.

    They are stored in results, and cached fits are made again when one changes. Only the plugin
    that declared the method is asked. The default is none.
    """
    raise NotImplementedError


@hookspec
def mixhub_estimands() -> Iterable[Estimand]:
    """Declare questions that every method then answers, as ``mixhub.Estimand`` records.

    Core's own are such records too, and a plugin cannot take their names.
    """
    raise NotImplementedError


@hookspec
def mixhub_scenarios() -> Iterable[Scenario]:
    """Declare simulation designs for ``mixhub.study``, as ``mixhub.Scenario`` records.

    Called only when scenarios are listed or asked for.
    """
    raise NotImplementedError


@hookspec
def mixhub_metrics() -> Iterable[Metric]:
    """Declare held-out measures for ``compare`` and ``study``, as ``mixhub.Metric`` records."""
    raise NotImplementedError
