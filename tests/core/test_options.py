"""The checked fields of a method's config class."""

import attrs
import pytest

import mixhub as mh
from mixhub import options


@attrs.frozen
class Config:
    rule: str = options.one_of("min", "1se")
    knots: int | None = options.whole(None, 3, 7)
    share: float = options.number(0.5, above=0, most=1)
    folds: int | tuple = options.folds(5)
    crossed: bool | tuple = options.covariates()
    sizes: tuple = attrs.field(default=1, converter=lambda x: options.numbers(x, "sizes", above=0))


SPEC = mh.MethodSpec("toy", "continuous", Config)


def test_bounds_are_inclusive_only_where_they_say_so_and_lists_become_tuples():
    given = {"knots": 7, "share": 1, "folds": ["a", "b"], "crossed": "age", "sizes": [2, 0.5]}
    assert SPEC.configure(given) == Config("min", 7, 1, ("a", "b"), ("age",), (2.0, 0.5))
    assert SPEC.configure({"knots": None}) == Config()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rule": "best"}, "rule must be one of min, 1se"),
        ({"knots": 8}, "knots must be a whole number from 3 to 7"),
        ({"knots": 4.0}, "knots must be a whole number"),
        ({"share": 0}, "share must be a number above 0 and at most 1"),
        ({"share": float("nan")}, "share must be a number"),
        ({"crossed": None}, "crossed=None.*a list of covariates"),
        ({"sizes": [1, 0]}, "sizes must be a number above 0, or a list of them"),
        ({"sizes": "1"}, "sizes must be a number"),
    ],
)
def test_a_bad_value_is_refused_with_its_option_and_range(given, message):
    with pytest.raises(mh.MixhubError, match=message):
        SPEC.configure(given)
