import inspect
import pickle
import tomllib

import attrs
import numpy as np
import pandas as pd
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mixhub as mh
from mixhub.data.options import Options
from mixhub.numerics.percentiles import quantile

EXPOSURES = ["pcb1", "pcb2", "lead"]
SURVIVAL = {"outcome": None, "time": "months", "event": "ill"}


def test_arrays_hold_the_table(table, load):
    data = load(log_exposures="pcb*", log_outcome=True, weights="w", modifier="ill")
    assert_allclose(data.exposures, np.c_[np.log(table[["pcb1", "pcb2"]]), table.lead])
    assert_allclose(data.outcome, np.log(table.y))
    assert_allclose(data.weights, table.w / table.w.mean())
    assert data.covariate_names == ("age", "site[south]", "site[west]", "ill[1]")
    assert data.covariate_columns == {"age": (0,), "site": (1, 2), "ill": (3,)}
    expected = np.c_[table.age, table.site == "south", table.site == "west", table.ill]
    assert_array_equal(data.covariates, expected)
    assert_array_equal(data.modifier, table.ill)
    assert_array_equal(data.typical[1:3], [1, 0])
    for values in data.exposures, data.covariates, data.outcome, data.weights, data.unit:
        assert values.flags.c_contiguous and values.flags.writeable and values.itemsize == 8


def test_later_edits_of_the_frame_change_nothing(table, load):
    data = load(specific_gravity="sg")
    before = data.fingerprint()
    table.loc[0, ["lead", "age", "y", "sg"]] = 1
    assert data.fingerprint() == data.reload().fingerprint() == before


def test_every_option_is_in_the_signature_and_documented():
    names = set(inspect.signature(mh.load).parameters) - {"source"}
    assert names == set(attrs.fields_dict(Options))
    assert [name for name in names if f" {name}: " not in mh.load.__doc__] == []


def test_a_wildcard_passes_over_other_roles_and_an_exact_name_wins(table):
    frame = table.rename(columns={"y": "pcb_y", "ill": "pcb1_flag", "lead": "Pb [µg/L]*"})
    data = mh.load(frame, outcome="pcb_y", exposures="pcb*", below_limit={"pcb1": "pcb1_flag"})
    assert data.exposure_names == ("pcb1", "pcb2")
    frame["Pb [µg/L]2"] = table.age
    assert mh.load(frame, outcome="pcb_y", exposures="Pb [µg/L]*").exposure_names == ("Pb [µg/L]*",)


def test_a_categorical_keeps_its_order_and_loses_empty_levels(table, load):
    table["site"] = pd.Categorical(table.site, ["east", "west", "south", "north"])
    assert load(table).covariate_names == ("age", "site[south]", "site[north]")


def test_a_level_that_means_missing_leaves_the_reference_as_it_was(table, load):
    levels = ["south", "N/A", "north", "east"]
    table["site"] = pd.Categorical(np.resize(levels, len(table)), levels)
    assert load(table).covariate_names == ("age", "site[north]", "site[east]")


def test_codes_typed_as_text_are_a_category(table, load):
    frame = table.assign(site=np.arange(200) % 3).astype(str)
    assert load(frame).covariate_names == ("age", "site[1]", "site[2]")


def test_a_subset_sees_the_index_and_nullable_columns(table, load):
    frame = table.convert_dtypes().set_axis(pd.Index(np.arange(200) // 2 + 100, name="id"))
    frame.iloc[-1, frame.columns.get_loc("months")] = pd.NA
    assert len(load(frame, subset="id >= 190 and months >= 0")) == 19


def test_long_identifiers_stay_apart(table, load):
    assert len(load(table.assign(id=[f"{10**18 + k}" for k in range(200)]), subject="id")) == 200


@pytest.mark.parametrize(
    ("levels", "case"),
    [
        (["no", "Yes"], ()),
        (["FALSE", "TRUE"], ()),
        ([False, True], ()),
        ([2, 1], 1),
        ([2.0, 1.0], "1"),
        (["control", "case"], "case"),
    ],
)
def test_spellings_of_a_binary_outcome(table, load, levels, case):
    data = load(table.assign(y=np.array(levels)[table.ill]), case=case)
    assert data.kind == "binary"
    assert_array_equal(data.outcome, table.ill)


def test_other_causes_are_censored(table, load):
    cause = np.arange(len(table)) % 4
    data = load(table.assign(ill=cause), **SURVIVAL, case=[1, 3])
    assert_array_equal(data.outcome, cause % 2)


def test_missing_codes_come_before_the_subset(table, load):
    table.loc[:4, "age"], table.loc[5:6, "site"] = 999, "refused"
    codes = {"age": "999", "si*": ["refused"]}
    assert len(load(table, missing_codes=codes)) == 193
    data = load(table, missing_codes=codes, subset="age >= 50")
    assert data.subjects.equals(table[7:].query("age >= 50").index)


def test_flow_counts_each_row_once(table, load):
    table.loc[[0, 1], "w"], table.loc[[1, 2], "y"] = 0, np.nan
    table.loc[[2, 3, 4], "site"], table.loc[[4, 5], "lead"] = None, np.nan
    data = load(table, weights="w", subset="months == months")
    assert data.flow()["dropped"].tolist() == [0, 0, 2, 1, 2, 1]
    assert data.flow()["remaining"].iloc[-1] == len(data) == 194
    assert "194 rows (6 dropped)" in repr(data)


def test_a_spline_is_the_restricted_cubic_one(table, load):
    data, knots = (
        load(covariates="age", splines="age"),
        np.quantile(table.age, [0.05, 0.35, 0.65, 0.95]),
    )
    cubes = np.maximum(table.age.to_numpy()[:, None] - knots, 0) ** 3
    slopes = (cubes[:, :3] - cubes[:, 3:]) / (knots[3] - knots[:3])
    textbook = np.c_[np.ones(200), table.age, slopes[:, :2] - slopes[:, 2:]]
    ours = np.c_[np.ones(200), data.covariates]
    assert ours.shape == textbook.shape
    assert_allclose(ours @ np.linalg.lstsq(ours, textbook)[0], textbook, atol=1e-7)


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        ({}, {"exposures": "laed"}, "'laed'.*Did you mean 'lead'"),
        ({}, {"exposures": "pfas*"}, "no such column"),
        ({}, {"exposures": None}, "Name the exposures"),
        ({}, {"covariate": "age"}, "no option 'covariate'.*'covariates'"),
        ({}, {"outcome": None}, "either outcome="),
        ({}, {"outcome": None, "time": "months"}, "time= needs event="),
        ({}, {"missing": "mice"}, "missing= must be one of"),
        ({}, {"imputations": 5}, "need missing='impute'"),
        ({}, {"log_outcome": "no"}, "True or False"),
        ({}, {"max_missing": 20}, "share from 0 to 1"),
        ({}, {"covariates": ["lead"]}, "'lead' is named in both"),
        ({}, {"categorical": "ill"}, "not among the covariates"),
        ({}, {"groups": {"metals": "age"}}, "not among the exposures"),
        ({}, {"splines": "site"}, "splines= needs a number"),
        ({}, {"modifier": "months"}, "limit is 50"),
        ({}, {"covariates": "months", "categorical": "months"}, "Merge levels"),
        ({}, {"kind": "count"}, "not a count"),
        ({}, {"outcome": "ill", "log_outcome": True}, "for continuous outcomes"),
        ({}, {"outcome": "site", "covariates": []}, "A binary outcome has two"),
        (
            {},
            {"outcome": "site", "covariates": [], "case": "west"},
            "more than one is not the case",
        ),
        ({}, {"outcome": "ill", "case": 2}, "No row has case=2"),
        ({}, {"subset": "agee > 3"}, "'agee'.*Did you mean 'age'"),
        ({}, {"subset": "age = 3"}, "not a condition"),
        ({}, {"subset": "`age`.to_csv('age.csv')"}, "cannot use .to_csv"),
        ({}, {"subset": "age > 300"}, "No row satisfies"),
        ({}, {"subset": "site == 'west'"}, "'site' is constant"),
        ({}, {"non_detects": "impute"}, "which values were not detected"),
        ({}, SURVIVAL | {"subset": "ill == 0"}, "no events"),
        ({}, SURVIVAL | {"entry": "age"}, "after 'months'"),
        ({"lead": "high"}, {}, "'lead' has 'high' in row 3, which is not a number"),
        ({"age": "unknown"}, {}, "'age' has 'unknown' in row 3.*categorical="),
        ({"y": "?"}, {}, "'y' has '\\?' in row 3"),
        ({"lead": np.inf}, {}, "infinite"),
        ({"lead": 0}, {"log_exposures": True}, "'lead' has 0 in row 3, which has no logarithm"),
        ({"y": 0}, {"log_outcome": True}, "no logarithm"),
        ({"site": "North"}, {}, "both 'North' and 'north'"),
        ({"w": -1}, {"weights": "w"}, "negative weight"),
        ({"months": -1}, SURVIVAL, "negative"),
        ({"ill": 2}, SURVIVAL, "Say which level is the case"),
        ({"ill": 9}, {"outcome": "ill"}, "looks binary.*missing_codes"),
        ({"sg": 1019}, {"specific_gravity": "sg"}, "like 1.019"),
        ({"lead": "ND"}, {}, "limit is unknown"),
        ({"ill": 2}, {"below_limit": {"lead": "ill"}}, "not a flag"),
    ],
)
def test_a_bad_option_or_cell_is_named(table, load, edit, options, message):
    for column, cell in edit.items():
        table[column] = table[column].astype(object)
        table.loc[3, column] = cell
    with pytest.raises(mh.MixhubError, match=message):
        load(table, **options)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(lead=2.0), {}, "'lead' is constant"),
        (lambda t: t.assign(y=2.0), {}, "outcome 'y' is constant"),
        (lambda t: t.assign(lead=t.pcb1), {}, "'lead' duplicates 'pcb1'"),
        (lambda t: t.assign(age=t.lead), {}, "'age' duplicates 'lead'"),
        (lambda t: t.rename(columns={"w": "lead"}), {}, "Several columns are named 'lead'"),
        (lambda t: t.assign(lead=np.nan), {}, "No rows are left.*'lead' is missing most"),
        (lambda t: t.assign(lead=np.nan), {"missing": "impute"}, "'lead' is missing in"),
        (lambda t: t.assign(y=t.ill + 1), {}, "Say which level is the case"),
        (lambda t: t.assign(age=pd.Timestamp("2020")), {}, "not plain numbers"),
        (lambda t: t.assign(ill=t.ill.replace(0, np.nan)), SURVIVAL | {"case": 1}, "Fill in 0"),
        (lambda t: t.head(0), {}, "no rows"),
        (lambda t: t.to_numpy(), {}, "path or a pandas DataFrame"),
    ],
)
def test_a_bad_column_is_named(table, load, change, options, message):
    with pytest.raises(mh.MixhubError, match=message):
        load(change(table), **options)


def test_columns_that_differ_only_late_are_neither_constant_nor_duplicates():
    late = np.r_[np.zeros(6000), 1.0]
    frame = pd.DataFrame({"y": np.arange(6001), "a": late, "b": 2 * late})
    assert len(mh.load(frame, outcome="y", exposures=["a", "b"])) == 6001


def test_notes_point_out_likely_mistakes(table, load):
    table["race"], table["twice"] = np.resize([1, 2, 3, 4, 9], 200), 2 * table.age
    notes = " ".join(load(table, covariates=["age", "twice", "race"]).notes)
    assert "'race' looks like a category" in notes
    assert "'race' has [9]" in notes
    assert "'twice' is a combination" in notes
    assert load().notes == []


def test_new_rows_are_prepared_as_the_old_were(table, load):
    options = {"creatinine": "creatinine", "creatinine_predictors": ["age", "site"]}
    data = load(log_exposures=True, splines="age", limits={"lead": 0.5}, **options)
    rows = data.prepare(table.drop(columns="y")[5:7])
    assert_allclose(rows.exposures, data.exposures[5:7])
    assert_allclose(rows.covariates, data.covariates[5:7])
    narrow = data.with_exposures(np.array([2, 0])).with_covariates(np.array([3]))
    assert_allclose(narrow.prepare(table).exposures, narrow.exposures)
    assert_allclose(narrow.prepare(table).covariates, narrow.covariates)


def test_faults_in_new_rows(table, load):
    data = load(log_exposures=True)
    rows = data.prepare(table[:2].assign(lead=[np.nan, 1], site=["west", None]))
    assert np.isnan(rows.exposures).sum(axis=1).tolist() == [1, 0]
    assert np.isnan(rows.covariates).sum(axis=1).tolist() == [0, 2]
    assert_array_equal(data.prepare(table[EXPOSURES], covariates=False).covariates[0], data.typical)
    for frame, message in [
        (table.drop(columns="age"), "no column 'age'"),
        (table.assign(site="east"), "'east'.*has not seen"),
        (table.assign(lead=0), "no logarithm"),
    ]:
        with pytest.raises(mh.MixhubError, match=message):
            data.prepare(frame)


def test_a_profile_holds_covariates_where_asked(load):
    data = load(**SURVIVAL, baseline_strata="site", covariates="age")
    assert data.covariate_profile({}).baseline_strata.tolist() == [1]
    row = data.covariate_profile({"age": 30, "site": "west"})
    assert (row.covariates.tolist(), row.baseline_strata.tolist()) == ([[30]], [2])
    with pytest.raises(mh.MixhubError, match=r"cannot hold 'site' at 'wets'.*'west'"):
        data.covariate_profile({"site": "wets"})


def test_options_survive_toml_and_repeat_the_load(table, load):
    data = load(groups={"PCBs": "pcb*"}, limits={"*": 0.2, "lead": 0.3}, missing_codes={"age": 20})
    options = tomllib.loads(tomli_w.dumps(data.options))
    assert options["limits"] == {"pcb1": 0.2, "pcb2": 0.2, "lead": 0.3}
    assert mh.load(table, **options).fingerprint() == data.fingerprint()


def test_reload_forgets_what_has_lost_its_purpose(load):
    data = load(
        groups={"PCBs": "pcb*", "metals": "lead"},
        splines="age",
        limits={"lead": 0.3},
        non_detects="impute",
        imputations=3,
        weights="w",
    )
    crude = data.reload(covariates=[], exposures=["pcb2"], weights=None)
    assert (crude.groups, crude.covariate_names) == ({"PCBs": (0,)}, ())
    assert not crude.design.weighted
    assert (data.imputations, data.reload(non_detects="half").imputations) == (3, 1)


def test_a_pickle_holds_only_the_columns_in_use(table, load):
    data = load(table.assign(name="Private Person"))
    pickled = pickle.dumps(data)
    assert b"Private" not in pickled
    assert pickle.loads(pickled).fingerprint() == data.fingerprint()
    with pytest.raises(mh.MixhubError, match="without their DataFrame"):
        pickle.loads(pickled).reload()


def test_the_fingerprint_covers_what_is_still_to_be_imputed(table, load):
    table.loc[0, "age"] = np.nan
    impute = {"missing": "impute"}
    variants = [
        load(table, **impute),
        load(table, **impute, imputations=5),
        load(table, **impute, limits={"lead": 0.3}),
        load(table, **impute, limits={"lead": 0.3}, non_detects="impute"),
        load(table, **impute, weights="w"),
        load(table, **impute, weights="w", weighted_quantiles=False),
        load([table.fillna(30), table.fillna(40)]),
        load([table.fillna(30), table.fillna(41)]),
    ]
    assert len({data.fingerprint() for data in variants}) == len(variants)


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 9)), min_size=2, max_size=30))
def test_quantiles_ignore_row_order_and_the_scale_of_weights(pairs):
    values, weights = np.array(pairs, dtype=float).T
    levels = np.linspace(0, 1, 9)
    found = quantile(values, levels, weights)
    assert_allclose(quantile(values[::-1], levels, 7 * weights[::-1]), found, atol=1e-9)
    assert (np.diff(found) >= -1e-12).all()
    assert_allclose(found[[0, -1]], [values.min(), values.max()])
