import itertools
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import mixhub as mh
from mixhub.numerics import control_fdr
from mixhub.testing import check_method
from mixhub_spike_slab._dictionary import Dictionary
from mixhub_spike_slab._prior import GROUP_STRENGTH, MAX_RATE, MAX_SHARE
from mixhub_spike_slab._sampler import sample
from mixhub_spike_slab._selection import signal_sets
from mixhub_spike_slab._state import SLAB_DF


def test_it_conforms():
    check_method("spike_slab", iterations=150, quick=True)


@pytest.mark.parametrize("groups", [[0, 0, 0], [0, 0, 1]])
def test_the_sampler_matches_the_posterior_found_by_listing_every_model(groups):
    """Three correlated exposures with lines, one two-column curve and two products."""
    members = np.array([[0, -1, -1], [1, -1, -1], [2, -1, -1], [0, -1, -1], [0, 1, -1], [1, 2, -1]])
    kind, start = np.array([0, 0, 0, 1, 2, 2]), np.array([0, 1, 2, 3, 5, 6, 7])
    rng = np.random.default_rng(0)
    design = rng.normal(size=(12, 7)) + rng.normal(size=(12, 1))
    outcome = design @ [0.5, 0, 0, 0.3, 0, 0.4, 0] + rng.normal(size=12)
    information, score, typical = design.T @ design, design.T @ outcome, 0.2
    terms = Dictionary(
        SimpleNamespace(features=SimpleNamespace(exposures=np.arange(3))), kind, members, start
    )
    scale = np.linspace(0.5, 2, 7)
    unscaled = np.pad(information / scale / scale[:, None], (2, 0), constant_values=np.nan)
    quadratic = SimpleNamespace(unscaled=unscaled, scale=scale, score=score)
    neighbours = np.tile([0.2, 0.7, 1.0], (3, 1))
    chain = sample(
        terms, quadratic, typical, np.array(groups), neighbours, draws=15_000, thin=2, seed=1
    )

    # Shares are integrated on a grid, and the slabs' variances over quasi-random points.
    grid = (np.arange(400) + 0.5) / 400
    points = stats.qmc.Sobol(6, seed=0).random(2048)
    variances = SLAB_DF * typical / stats.chi2.ppf(points, SLAB_DF)
    models, weights = [], []
    for active in map(np.array, itertools.product([False, True], repeat=3)):
        chance, share = np.ones(400), MAX_SHARE * grid
        strength = GROUP_STRENGTH if max(groups) else 1e7
        a, b = strength * share, strength * (1 - share)
        for group in np.unique(groups):
            on, off = (np.sum(state & (groups == group)) for state in (active, ~active))
            chance *= np.exp(special.betaln(a + on, b + off) - special.betaln(a, b))
        eligible = np.r_[active, True][members].all(axis=1)
        for others in itertools.product([False, True], repeat=3):
            included, weight = np.r_[active, others], chance.mean()
            if (included & ~eligible).any():
                continue
            for k in 1, 2:
                on, off = (
                    np.sum(state & eligible & (kind == k)) for state in (included, ~included)
                )
                weight *= np.mean((MAX_RATE[k] * grid) ** on * (1 - MAX_RATE[k] * grid) ** off)
            slab = np.repeat(included * variances, np.diff(start), axis=1)
            spread = np.eye(7) + slab[:, :, None] * information
            means = np.linalg.solve(spread, (slab * score)[..., None])[..., 0]
            evidence = np.exp(means @ score / 2) / np.sqrt(np.linalg.det(spread))
            weights.append(weight * evidence.mean())
            models.append([*included, *np.average(means, axis=0, weights=evidence)])
    exact = np.average(models, axis=0, weights=weights)
    drawn = [(chain.columns == column).any(axis=1).mean() for column in start[:-1]]
    np.testing.assert_array_equal(chain.active.mean(axis=0), drawn[:3])
    np.testing.assert_allclose([*drawn, *chain.mean], exact, atol=0.015)


@given(st.lists(st.integers(0, 20), min_size=1, max_size=12), st.floats(0.01, 0.5))
def test_selection_respects_order_and_keeps_the_expected_false_share(twentieths, fdr):
    probability = np.array(twentieths) / 20
    selected = control_fdr(probability, fdr)
    assert selected[probability == 1].all()
    if selected.any():
        assert (1 - probability[selected]).mean() <= fdr + 1e-12
        assert probability[selected].min() > probability[~selected].max(initial=0.49)


def test_two_stand_ins_for_one_signal_are_not_both_selected():
    assert not control_fdr(np.array([0.57, 0.56, 0.02]), 0.1).any()


def test_a_signal_set_is_the_smallest_that_covers_the_draws():
    included = np.zeros((100, 5), bool)
    included[:60, 0] = included[60:97, 1] = included[97:, 2] = included[:, 3] = True
    included[:50, 4] = True
    correlation = np.eye(5)
    correlation[:3, :3] = 0.9
    number, probability = signal_sets(included, correlation)
    np.testing.assert_array_equal(number, [2, 2, np.nan, 1, np.nan])
    np.testing.assert_allclose(probability[:2], 0.97)


def planted(mean, rows=800, **options):
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("abcdef"))
    table["f"] = table["e"] + 0.01 * table["f"]
    table = table.assign(y=mean(table) + rng.normal(size=rows), w=rng.uniform(0.5, 2, rows))
    return mh.load(table, outcome="y", exposures=list("abcdef"), **options)


def test_it_names_shapes_pairs_and_a_set_of_near_duplicates():
    data = planted(lambda t: np.abs(t.a) + 0.5 * t.b * t.c + 0.5 * t.e, groups={"none": ["d"]})
    fit = mh.fit("spike_slab", data, seed=1)
    found, summary = fit.select(), fit.summary()
    assert found["selected"][:4].to_numpy().tolist() == [1, 1, 1, 0]
    assert found["pair"][found["pair_selected"] == 1].to_numpy().tolist() == ["b:c"]
    false_share = (1 - found["importance"]).where(found["selected"] == 1).mean()
    assert found["expected_false_share"] == pytest.approx(false_share.item())
    assert found["signal_set"][4] == found["signal_set"][5]
    assert summary["shape_probability"].sel(exposure="a", shape="curve") > 0.99
    assert summary["group_probability"].item() < 0.5
    assert summary["group_probability"].attrs["shown_as"] == "table"


def test_overlapping_groups_are_declined():
    with pytest.raises(mh.NotApplicable, match="two groups"):
        mh.fit("spike_slab", planted(lambda t: t.a, groups={"g": ["a", "b"], "h": ["b", "c"]}))


def test_one_outlier_in_a_corner_is_not_an_interaction():
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("abcd"))
    table["y"] = table.a + rng.normal(size=300)
    table.loc[0, ["c", "d", "y"]] = 3, 3, 25
    found = mh.fit("spike_slab", mh.load(table, outcome="y", exposures=list("abcd")), seed=1)
    assert found.select()["selected"].to_numpy().tolist() == [1, 0, 0, 0]


def test_a_design_gets_design_based_intervals():
    data = planted(lambda t: 0.4 * t.a, weights="w").with_exposures(np.arange(4))
    ours, plain = (mh.fit(name, data, seed=1).effects() for name in ("spike_slab", "glm"))
    assert ours["interval"].item().startswith("design-based")
    ratio = (ours["mixture"] / plain["mixture"]).sel(stat="se")
    assert 1 < ratio.item() < 2.3


def test_a_hazard_ratio_changes_with_time_only_if_it_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    times, low, high = np.array([0.2, 1.5]), -0.6745, 0.6745
    for change in 0.0, 0.25:
        failure = rng.exponential(np.exp(-0.4 * x[:, 0])) ** np.exp(-change * x[:, 0])
        table = pd.DataFrame(
            {"a": x[:, 0], "b": x[:, 1], "t": failure.clip(max=2), "d": failure < 2}
        )
        fit = mh.fit(
            "spike_slab", mh.load(table, time="t", event="d", exposures=["a", "b"]), seed=1
        )
        found = fit.effects(time=times, low={"a": low}, high={"a": high}, estimands=["single"])
        found = found["single"].sel(exposure="a", stat="estimate")
        cumulative = [np.exp(0.4 * a) * times ** np.exp(change * a) for a in (low, high)]
        ratio = cumulative[1] / cumulative[0] * np.exp(change * (high - low))
        np.testing.assert_allclose(
            np.log(found.sel(scale="hazard_ratio")), np.log(ratio), atol=0.15
        )
        difference = np.exp(-cumulative[1]) - np.exp(-cumulative[0])
        np.testing.assert_allclose(found.sel(scale="survival_difference"), difference, atol=0.03)
        changing = fit.summary()["shape_probability"].sel(exposure="a", shape="time")
        assert (changing > 0.5) == bool(change)
        assert any(
            note.level == "caution" for note in fit.model.notes if "with time" in note
        ) == bool(change)


def test_survival_effects_need_little_memory():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 20))).add_prefix("x")
    failure = rng.exponential(np.exp(-0.4 * table["x0"]))
    table = table.assign(t=failure.clip(max=1), d=failure < 1)
    fit = mh.fit("spike_slab", mh.load(table, time="t", event="d", exposures="x*"), seed=1)
    tracemalloc.start()
    try:
        fit.effects(time=0.5)
        assert tracemalloc.get_traced_memory()[1] < 250e6
    finally:
        tracemalloc.stop()


def test_too_many_pairs_are_left_out_with_a_note_or_refused_if_asked_for():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 131))).add_prefix("x")
    data = mh.load(table.rename(columns={"x0": "y"}), outcome="y", exposures="x*")
    fit = mh.fit("spike_slab", data, iterations=50, n_basis=2, seed=1)
    assert "pair" not in fit.select().dims
    assert any("too many to pair" in note for note in fit.model.notes)
    with pytest.raises(mh.NotApplicable, match="pairs=False"):
        mh.fit("spike_slab", data, pairs=True)


def test_many_slight_curves_of_one_shape_do_not_bias_the_mixture():
    """Shrinking each a little left the estimate a standard error and a half too low."""
    errors = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = 0.6 * rng.normal(size=(500, 1)) + 0.8 * rng.normal(size=(500, 8))
        y = 0.15 * np.tanh(3 * x).sum(axis=1) + rng.normal(size=500)
        data = mh.load(pd.DataFrame(x).add_prefix("x").assign(y=y), outcome="y", exposures=["x*"])
        truth = 0.15 * np.diff(np.tanh(3 * data.percentiles([0.25, 0.75])), axis=0).sum()
        found = mh.fit("spike_slab", data, seed=1).effects(estimands=["mixture"])["mixture"]
        errors.append((found.sel(stat="estimate") - truth) / found.sel(stat="se"))
    assert abs(np.mean(errors)) < 1.1
