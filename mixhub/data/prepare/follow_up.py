"""Follow-up in a case-cohort sample, and with competing events."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mixhub.contract.errors import MixhubError
from mixhub.data.files.table import recode
from mixhub.data.prepare.outcome import named_levels
from mixhub.numerics.follow_up import prentice_entry

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array
    from mixhub.data.files.table import Table
    from mixhub.data.options import Options
    from mixhub.data.prepare.cohort import Sample
    from mixhub.data.prepare.subjects import Subjects


def subcohort_structure(
    table: Table, subjects: Subjects, sample: Sample, options: Options
) -> dict[str, Array]:
    """Who is in the ``subcohort``, and the ``entry`` that gives Prentice's likelihood."""
    if (name := options.subcohort) is None:
        return {}
    advice = "Use 1 or yes for the subcohort, and 0 or no for everyone else."
    flags, outcome = subjects.constant(table, name, table.flags(name, advice)), sample.outcome
    table.require(name, np.isnan(flags)[subjects.row], "where a flag belongs", advice)
    member = flags == 1
    if not (member & (outcome.values == 0)).any():
        raise MixhubError(f"subcohort={name!r} marks nobody who stayed free of the event. {advice}")
    assert outcome.time is not None
    return {"subcohort": member, "entry": prentice_entry(outcome.time, outcome.entry, member)}


def competing_structure(
    table: Table, subjects: Subjects, sample: Sample, options: Options
) -> dict[str, Array]:
    """``competing``: each row's competing cause, numbered from 1, or 0."""
    if not options.competing:
        return {}
    name = str(options.event)
    codes, levels = table.categories(name)
    number = np.zeros(len(levels))
    for k, cause in enumerate(options.competing, 1):
        number[named_levels(table, name, [cause], "competing")] = k
    causes = np.nan_to_num(subjects.constant(table, name, recode(codes, number))).astype(np.int64)
    both = (causes > 0) & (sample.outcome.values == 1)
    advice = "Name each level in only one of case= and competing=."
    table.require(name, both[subjects.row], "which is both the event and a competing one", advice)
    return {"competing": causes}
