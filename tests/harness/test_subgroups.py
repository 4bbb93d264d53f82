import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mixhub as mh

QUICK = {"splits": 0, "workers": 1, "progress": False, "seed": 1}
ROLES = {"exposures": ["a", "b"], "covariates": ["smoker", "poor", "sex"]}
OUTCOMES = {
    "continuous": {"outcome": "y"},
    "survey": {"outcome": "ill", "weights": "w", "clusters": "psu"},
    "survival": {"time": "months", "event": "ill"},
}


@pytest.fixture
def frame():
    rng, n = np.random.default_rng(3), 300
    frame = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    frame[["smoker", "poor"]] = rng.choice(["no", "yes"], (n, 2))
    y = frame["a"] * (frame["smoker"] == "yes") + rng.normal(size=n)
    return frame.assign(
        y=y,
        ill=(y > 0.3).astype(int),
        months=rng.exponential(size=n),
        sex=rng.choice(["F", "M"], n),
        w=rng.uniform(1, 3, n),
        psu=np.arange(n) % 30,
    )


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_each_of_several_modifiers_gives_what_it_gives_alone(frame, outcome):
    def effects(modifier):
        data = mh.load(frame, **ROLES, **OUTCOMES[outcome], modifier=modifier)
        fit = mh.fit("cox" if outcome == "survival" else "glm", data)
        return fit.effects(estimands=["by_level"])

    together = effects(["smoker", "poor", "sex"])
    assert list(together["level"]) == ["smoker[no]", "smoker[yes]", "poor[no]", "poor[yes]", *"FM"]
    for name in "poor", "sex":
        own = together.sel(level=together["modifier"] == name, modified_by=name)
        alone = effects([name])
        assert "modifier" not in alone.coords and list(own["level_name"]) == list(alone["level"])
        for variable in "single_by_level", "mixture_modification_p", "single_modification_p":
            assert alone[variable].notnull().any()
            assert_allclose(own[variable], alone[variable])
        assert_allclose(own["level_rows"], frame.groupby(name).size())
        if outcome != "continuous":
            assert_allclose(own["level_cases"], frame.groupby(name)["ill"].sum())


def test_a_level_of_a_few_people_has_no_effects_and_no_count(frame):
    frame.loc[:3, "sex"] = "X"
    data = mh.load(frame, outcome="y", exposures="a", modifier="sex")
    found = mh.fit("glm", data).effects(estimands=["by_level"])
    assert found["mixture_by_level"].sel(level="X").isnull().all()
    assert found["level_rows"].isnull().sum() == 2
    assert found["mixture_modification_p"].notnull().all()
    assert "fewer than 5 people" in found.attrs["notes"]


def test_a_levels_size_counts_people_and_not_their_visits(frame):
    frame["id"], frame["visit"] = np.divmod(np.arange(len(frame)), 3)
    frame["sex"] = np.repeat(["F"] * 60 + ["M"] * 37 + ["X"] * 3, 3)
    visits = {"subject": "id", "visit": "visit", "repeated": True}
    data = mh.load(frame, outcome="y", exposures="a", modifier="sex", **visits)
    found = mh.fit("glm", data).effects(estimands=["by_level"])
    assert_allclose(found["level_rows"], [60, np.nan, np.nan])


def test_a_comparison_keeps_the_modifiers_through_imputation_saving_and_tables(frame, tmp_path):
    frame.loc[::12, "b"] = np.nan
    modified = {"modifier": ["smoker", "poor"], "labels": {"poor": "Poverty"}}
    data = mh.load(frame, outcome="y", **ROLES, **modified, missing="impute", imputations=2)
    result = mh.compare(data, ["glm", "qgcomp"], estimands=["by_level"], **QUICK)
    mh.save(result, tmp_path / "r.nc")
    result = mh.open(tmp_path / "r.nc")
    assert result["level_rows"].dims == ("level",)
    assert (result["mixture_modification_p"].sel(modified_by="smoker") < 0.01).all()
    assert list(mh.tidy(result)["mixture_by_level"]["modifier"][1:3]) == ["smoker", "poor"]
    written = [each.get_text() for each in mh.plot.by_level(result).axes[0].texts]
    assert "yes" in written[written.index("Poverty") :]
    mh.report(result, tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text().count("p for modification") == 4
