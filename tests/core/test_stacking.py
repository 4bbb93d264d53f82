import numpy as np
import xarray as xr
from numpy.testing import assert_array_equal

from mixhub.contract.stacking import stack


def test_labels_keep_their_first_order_and_gaps_are_blank():
    one = xr.Dataset({"n": ("term", [1, 2]), "note": "own"}, {"term": ["z", "a"]})
    other = xr.Dataset({"n": ("term", [3, 4])}, {"term": ["m", "z"]})
    found = stack([one, other], {"fit": ["one", "other"]})
    assert list(found["term"]) == ["z", "a", "m"]
    assert_array_equal(found["n"], [[1, 2, np.nan], [4, np.nan, 3]])
    assert list(found["note"]) == ["own", ""]


def test_values_are_repeated_along_a_dimension_that_only_others_have():
    timed = xr.Dataset({"effect": (("scale", "time"), [[1.0, 2.0]])}, {"time": [5, 10]})
    turned, once = timed.transpose() * 10, xr.Dataset({"effect": ("scale", [7.0])})
    found = stack([once, timed, turned], {"fit": range(3)})
    assert_array_equal(found["effect"].isel(scale=0), [[7, 7], [1, 2], [10, 20]])


def test_labels_that_all_share_may_repeat():
    parts = [xr.Dataset({"score": ("subject", [k, -k])}, {"subject": [8, 8]}) for k in range(4)]
    found = stack(parts, {"a": ["x", "y"], "b": [0.1, 0.2]})
    assert_array_equal(found["score"].sel(a="y", b=0.1), [2, -2])


def test_a_dimension_may_be_empty():
    none = np.array([], dtype=str)
    alone = xr.Dataset({"selected": ("pair", [])}, {"pair": none, "first": ("pair", none)})
    found = stack([alone, alone], {"fit": range(2)})
    assert found["selected"].shape == (2, 0) and found["first"].dims == ("pair",)


def test_a_coordinate_is_shared_only_where_all_agree():
    def pairs(pair, first, kind):
        return xr.Dataset(coords={"pair": pair, "first": ("pair", first), "kind": ("pair", kind)})

    parts = [pairs(["a:b"], ["a"], ["x"]), pairs(["b:c", "a:b"], ["b", "a"], ["x", "y"])]
    found = stack(parts, {"fit": range(2)})
    assert_array_equal(found.coords["first"], ["a", "b"])
    assert_array_equal(found.coords["kind"], [["x", ""], ["y", "x"]])
