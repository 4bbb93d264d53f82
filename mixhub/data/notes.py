"""What the analyst should hear of: what ``load`` assumed, and what may be a mistake."""

from __future__ import annotations

import itertools
import re
from typing import TYPE_CHECKING

import numpy as np

from mixhub.contract.records import Note
from mixhub.data.outliers import on_outliers
from mixhub.data.prepare.codes import NO_ANSWER, far_codes, listed
from mixhub.data.small_cells import FEWEST_SHOWN, small_terms
from mixhub.data.weights import on_weights
from mixhub.numerics.linear import varying_columns

if TYPE_CHECKING:
    from collections.abc import Iterator

    from mixhub.data.options import Options
    from mixhub.data.prepare.cohort import Cohort, Sample
    from mixhub.data.prepare.nondetects import Measured
    from mixhub.data.prepare.preparation import Preparation


def notes(preparation: Preparation) -> Iterator[str]:
    cohort, options = preparation.cohort, preparation.options
    sample, encoding = cohort.analysed(), preparation.encoding
    yield from _on_flow(cohort, options)
    yield from cohort.notes
    yield from _on_codes(sample, options)
    yield from _on_redundancy(preparation, sample)
    yield from on_outliers(preparation, sample)
    yield from _on_limits(sample, options)
    if options.weights:
        yield from on_weights(sample.weights)
    yield from _on_creatinine(preparation)
    if assumed := [
        repr(k) for k in sample.assays.names if k in options.below_limit.keys() - options.limits
    ]:
        yield (
            f"Flagged values of {_some(assumed, 1)} are taken to hold the limit over the square "
            "root of 2, as in NHANES. If they do not, give limits=."
        )
    if scarce := [
        repr(name)
        for name, each in zip(sample.assays.names, sample.assays, strict=True)
        if each.below is not None and each.below.mean() > 0.5
    ]:
        yield f"Over half the values are non-detects in {', '.join(scarce)}. See max_undetected=."
    small = set(small_terms(preparation, np.arange(len(sample))))
    if rare := [repr(v.name) for v in sample.covariates if small & set(encoding.names_of(v))]:
        yield (
            f"Fewer than {FEWEST_SHOWN} people have some level of {_some(rare)}. Models adjust for "
            "it, but results withhold the counts and coefficients that would describe them."
        )
    design = cohort.design
    if design.clustered and not design.stratified and (count := len(np.unique(sample.unit))) < 10:
        yield (
            f"With only {count} clusters, errors are unreliable. If the clusters are numbered "
            "within strata, as in NHANES, give strata= too."
        )
    lone = int((np.bincount(design.stratum) == 1).sum())
    if design.stratified and design.replicates is None and lone:
        yield f"Strata with one sampling unit ({lone}) are measured from the grand mean."
    if preparation.pending and preparation.imputations == 1:
        yield "With one imputation, intervals leave out the uncertainty of the imputed values."


def _some(items: list[str], most: int = 5) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def _on_flow(cohort: Cohort, options: Options) -> Iterator[str]:
    steps = [(before, step) for before, step in itertools.pairwise(cohort.flow) if step.lacking]
    if steps:
        lost = sum(before.remaining - step.remaining for before, step in steps)
        lacking = sorted((each for _, step in steps for each in step.lacking), key=lambda c: -c[1])
        columns = _some([f"{count:,} lack {name!r}" for name, count in lacking])
        rows = "1 row was" if lost == 1 else f"{lost:,} rows were"
        yield (
            f"{rows} left out for missing values ({columns}); "
            f"{cohort.flow[-1].remaining:,} are analysed."
        )
    assays = cohort.eligible.where(cohort.candidates).assays.of(cohort.kept)
    blank = np.array([np.isnan(each.values) for each in assays])
    # Someone who lacks every one of several exposures more likely gave no sample.
    sampled = ~blank.all(axis=0) | (len(blank) == 1)
    doubtful = [
        repr(name)
        for name, each, own in zip(assays.names, assays, blank, strict=True)
        if (own & sampled).mean() > (0 if name in options.limits else 0.05)
        and (each.below is None or not each.below.any())
        and name not in {*options.below_limit, *options.missing_codes}
    ]
    if doubtful and options.blanks is None:
        yield (
            f"There are blanks and no non-detects in {_some(doubtful)}. If a blank means not "
            "detected, give limits= and blanks='non_detects'."
        )


def _on_creatinine(preparation: Preparation) -> Iterator[str]:
    options = preparation.options
    for name in () if options.adjusted_dilution or options.dilution else options.covariates:
        if re.search("creatinine|urxucr", f"{name} {preparation.labels[name]}", re.IGNORECASE):
            yield (
                f"If {name!r} measures the dilution of urine, name it in dilution_covariate=. "
                "Contrasts otherwise span the exposures' whole spread, of which much is dilution."
            )


def _on_limits(sample: Sample, options: Options) -> Iterator[str]:
    assays = dict(zip(sample.assays.names, sample.assays, strict=True))
    outranking = [repr(name) for name, each in assays.items() if _fills_outrank(each)]
    if outranking and options.non_detects != "impute":
        yield Note(
            f"The limits of {_some(outranking)} differ so much between samples that the values "
            "filled in for non-detects outrank detected ones. Try non_detects='impute', and "
            "adjust for the batch.",
            "caution",
        )
    covariates = {each.name: each.assay for each in sample.covariates if each.assay}
    for name, each in (assays | covariates).items():
        lowest, highest = each.assumed
        if name in covariates and each.below is not None and each.below.any():
            text = (
                f"The covariate {name!r} is a number with {each.below.sum():,} non-detects, which "
                f"hold the limit over {each.divisor:.3g}."
            )
            if lowest is not None:
                text += " Its smallest value stands in for the limit: give that in limits=."
            yield text
        if each.above is not None and each.above.any():
            text = (
                f"{each.above.sum():,} values of {name!r} are above an upper limit and were set "
                "to it, which understates them."
            )
            if highest is not None:
                text += " Its largest value stands in for the limit: give that in upper_limits=."
            serious = highest is not None or each.above.mean() > 0.05
            yield Note(text, "caution" if serious else "note")


def _fills_outrank(assay: Measured) -> bool:
    """Whether 1 record in 100 is a non-detect placed above a twentieth of the detected values."""
    if assay.below is None:
        return False
    detected = assay.values[~assay.below & ~np.isnan(assay.values)]
    if not len(detected):
        return False
    high = assay.values[assay.below] > np.quantile(detected, 0.05)
    return bool(high.sum() >= max(3, len(assay.values) / 100))


def _on_far_codes(name: str, far: list[float]) -> Note:
    return Note(
        f"{name!r} has {listed(far)}, far outside its other values. If that means no answer, see "
        "missing_codes=; if it is real, real_values=.",
        "caution",
    )


def _on_codes(sample: Sample, options: Options) -> Iterator[str]:
    measured = zip(sample.assays.names, (each.values for each in sample.assays), strict=True)
    for name, values in [*measured, (sample.outcome.name, sample.outcome.values)]:
        if far := far_codes(values, options.real_values.get(name, ())):
            yield _on_far_codes(name, far)
    for each in sample.covariates:
        distinct = each.distinct()
        if each.levels is not None and len(each.levels) > 30:
            yield f"{each.name!r} enters as {len(each.levels):,} categories. Is it a date or an ID?"
        if (unknown := np.isnan(each.values).mean()) > 0.4:
            yield f"{each.name!r} is {unknown:.0%} imputed. If only some were asked, recode it."
        real = options.real_values.get(each.name, ())
        if far := far_codes(each.values, real):
            yield _on_far_codes(each.name, far)
        if each.levels is not None or len(distinct) < 3 or (distinct % 1).any():
            continue
        answers = [value for value in distinct if value not in NO_ANSWER]
        codes = [
            int(v)
            for v in distinct
            if v in NO_ANSWER and answers and not answers[0] - 1 <= v <= answers[-1] + 1
        ]
        if len(distinct) <= 10 and each.name not in options.splines:
            yield (
                f"{each.name!r} looks like a category ({len(distinct)} whole numbers), but enters "
                "as a straight line. If it is one, name it in categorical=."
            )
        if (
            codes
            and not (far or real)
            and (len(distinct) <= 10 or abs(codes[-1]) > 2 * answers[-1])
        ):
            yield f"{each.name!r} has {codes}. If that means no answer, see missing_codes=."


def _on_redundancy(preparation: Preparation, sample: Sample) -> Iterator[str]:
    columns = preparation.encoding(sample.covariate_values())
    columns = columns[~np.isnan(columns).any(axis=1)]
    if len(columns) > columns.shape[1]:
        for name in np.delete(preparation.encoding.names, varying_columns(columns)):
            yield f"{str(name)!r} is a combination of other covariates, so fits leave it out."
