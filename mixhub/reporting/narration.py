"""The sentences with which a results section introduces its lesser tables and figures.

Each is empty where the result has nothing to say.
"""

import pandas as pd

from mixhub.reporting import findings
from mixhub.reporting.estimates import worded
from mixhub.results.view import View
from mixhub.results.wording import listed, p_equals

_LEADING = 3  # Weights that a sentence gives.
_MOST_EFFECTS = 6


def clear_effects(view: View, variable: str, rows: str) -> str:
    """The ``rows`` whose intervals are clear, by the plainest method: if possible one that gives
    them intervals, and of those one that has a mixture effect."""
    if not (methods := view.methods_with(variable)):
        return ""
    methods = list(view.frame(variable).dropna(subset="lower")["method"].unique()) or methods
    methods = [m for m in methods if m in view.methods_with("mixture")] or methods
    own = view.of_method(lead := findings.plainest(view, methods))
    frame, what = worded(own, own.frame(variable)), "chemical group" if rows == "group" else rows
    if frame["lower"].isna().all():
        return f"{own.title(lead)} estimated the effect of each {what}, without an interval."
    clear = frame[frame["clear"]].set_index(rows)
    if len(clear) > _MOST_EFFECTS:
        clear = clear.sort_values("p_value", kind="stable")
    found = [f"{effect} for {own.label(str(name))}" for name, effect in clear["stated"].items()]
    opening = f"By {own.sole_name}, with one {what} at a time moved from low to high,"
    if not found:
        return f"{opening} every interval was compatible with no effect."
    return (
        f"{opening} {len(found)} of {len(frame)} intervals excluded the null, without correction "
        f"for multiple tests. The {own.effect_name} was {listed(found, _MOST_EFFECTS)}."
    )


def weights(view: View) -> str:
    """Some exposure always leads, so it is named only where there is an effect to share."""
    said = []
    for method in view.methods_with("weight"):
        own = view.of_method(method)
        mixture = worded(own, own.frame("mixture")).iloc[0] if own.has("mixture") else None
        if mixture is None or pd.isna(mixture["lower"]):
            said.append(f"{view.title(method)} gave each exposure a weight.")
            continue
        if not mixture["clear"]:
            said.append(f"{view.title(method)} found no clear effect, so its weights say little.")
            continue
        shares = own.frame("weight").set_index("exposure")["value"]
        # Some methods' weights have no sign.
        falls = mixture["estimate"] < view.null and (shares < 0).any()
        leading = shares[shares < 0 if falls else shares > 0].sort_values(key=abs, ascending=False)
        if each := [f"{x:.2f} for {view.label(str(k))}" for k, x in leading[:_LEADING].items()]:
            largest = "weights were" if each[1:] else "weight was"
            said.append(
                f"By {own.sole_name}, in the effect's direction, the largest {largest} "
                f"{listed(each)}."
            )
    return " ".join(said)


def proportionality(view: View) -> str:
    if not view.has("proportional_hazards_global"):
        return ""
    frame = view.frame("proportional_hazards_global").query("ph_stat == 'p_value'")
    tests = [
        f"p {p_equals(p)} for {view.name(method)}"
        for method, p in zip(frame["method"], frame["value"], strict=True)
    ]
    return f"The test of proportional hazards gave {listed(tests)}." if tests else ""
