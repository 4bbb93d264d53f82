"""A report says what the rows, the events and the categories of its design are."""

import numpy as np
import pandas as pd
import pytest

import mixhub as mh
from mixhub.reporting import comparison, methods_text, outcomes
from mixhub.reporting.document import Document
from mixhub.results.view import View


@pytest.fixture(scope="module")
def table():
    rng, row = np.random.default_rng(1), np.arange(300)
    table = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    utility = np.outer(table["a"], [0, 2, -2]) + rng.gumbel([1, 0, 0], size=(300, 3))
    table["status"] = utility.argmax(axis=1)
    table["illness"] = np.array(["well", "asthma", "eczema"])[table["status"]]
    table["ill"] = table["status"] == 1
    table["stop"] = row % 3 + rng.uniform(0.1, 1, 300)
    return table.assign(id=row // 3, start=row % 3)


def compared(table, method, **roles):
    data = mh.load(table, **roles)
    return mh.compare(data, [method], splits=0, seed=1, workers=1, progress=False)


def described(result):
    """Table 1, and the methods' first paragraph."""
    tables = Document.of("", comparison.results(result), figures=False).tables
    return tables[0], next(methods_text.sections([View.of(result)])).parts[0]


def test_recurrent_events_are_named_and_intervals_are_not_called_people(table):
    roles = {"exposures": ["a", "b"], "time": "stop", "event": "ill"}
    result = compared(table, "cox", entry="start", subject="id", repeated=True, **roles)
    first, methods = described(result)
    headings = " ".join(first.headings)
    cases = table[table["ill"]]
    assert "300 observations of 100 participants" in headings
    assert f"{len(cases)} observations of {cases['id'].nunique()} participants" in headings
    assert "Andersen-Gill" in methods and "delayed entry" not in methods

    sampled = compared(table.assign(sampled=table["id"] < 60), "cox", subcohort="sampled", **roles)
    first, methods = described(sampled)
    assert "Andersen-Gill" not in methods and "observations" not in " ".join(first.headings)


def test_table_one_says_where_competing_events_are_counted(table):
    roles = {"time": "stop", "event": "status", "case": 1, "competing": [2]}
    first, methods = described(compared(table, "fine_gray", exposures=["a", "b"], **roles))
    assert "competing event" in " ".join(first.footnotes) and "subdistribution" in methods


def test_categories_are_told_apart_and_their_participants_described_once(table):
    result = compared(table, "glm", outcome="illness", kind="multinomial", exposures=["a", "b"])
    document = Document.of("", outcomes.sections(result), figures=False)
    captions = [each.caption for each in document.tables]
    assert len(set(captions)) == len(captions)
    assert sum(each.startswith("Characteristics") for each in captions) == 1
    together = next(each for each in document.sections if each.title == "All categories")
    assert "illness = asthma, by glm; and with illness = eczema, by glm" in together.parts[0]


def test_a_method_is_described_once_for_outcomes_of_several_kinds(table):
    roles = [{"outcome": "ill"}, {"outcome": "stop"}, {"time": "stop", "event": "died"}]
    table = table.assign(died=table["ill"])
    views = [View.of(compared(table, "single_exposure", exposures=["a", "b"], **x)) for x in roles]
    text = " ".join(next(methods_text.sections(views)).parts)
    assert text.count("to each exposure by itself") == 1
    assert (
        "We fitted a logistic (for ill), linear (for stop) or Cox proportional hazards (for died) "
        "regression to each"
    ) in text
    assert "For died, ties were handled" in text
