"""The methods section of a report as a paper would word it, and its references."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, zip_longest

import numpy as np
import xarray as xr

from mixhub.contract.model_record import target_quantile
from mixhub.contract.specs import Reference
from mixhub.estimands.intervals import POSTERIOR
from mixhub.harness.scoring import Cut
from mixhub.outcomes import outcome_kind
from mixhub.reporting import footnotes, questions
from mixhub.reporting.parts import Section
from mixhub.results.tables import table
from mixhub.results.view import View
from mixhub.results.wording import counted, labels_listed, listed

_FALSE_DISCOVERIES = Reference(
    "Benjamini and Hochberg",
    1995,
    "J R Stat Soc B 57:289-300",
    title="Controlling the false discovery rate: a practical and powerful "
    "approach to multiple testing",
)
_CREATININE = Reference(
    "O'Brien et al.",
    2016,
    "Environ Health Perspect 124(2):220-227",
    "10.1289/ehp.1509693",
    title="Environmental chemicals in urine and blood: improving methods for "
    "creatinine and lipid adjustment",
)

# By option of ``load``: its sentence, into which go the labels of the columns that it names.
_OF_THE_OUTCOME = {
    "time": "The time scale was {}.",
    "entry": "Participants entered the risk set at {} (delayed entry).",
    "baseline_strata": "The baseline hazard was stratified by {}.",
    "person_time": "Rates were per unit of {}.",
    "matched": "Models were conditional on the matched sets ({}).",
    "subcohort": "The case-cohort sample ({}) was analysed by Prentice's likelihood, with "
    "sandwich errors and the subcohort's percentiles.",
    "competing": "Events coded {} were competing risks. Hazard ratios are cause-specific, unless "
    "they are called subdistribution hazard ratios.",
}
_OF_INTERVALS = {"entry": "Each observation was an interval at risk, which began at {}."}
_OF_THE_EXPOSURES = {
    "specific_gravity": "Urinary concentrations were standardised to the median of {}.",
    "creatinine": "Urinary concentrations were corrected for dilution by {}.",
    "creatinine_predictors": "The correction divided by the ratio of observed creatinine to that "
    f"predicted from {{}} ({_CREATININE.cited}).",
    "dilution_covariate": "Dilution was allowed for by adjusting for {}.",
}
_FEW_WORDS = 3
_LEFT_OUT = {"max_undetected": "were below the limit of detection", "max_missing": "were missing"}
_IMPUTED = {"impute": "values", "impute_exposures": "exposures", "impute_covariates": "covariates"}
_NON_DETECTS = {
    "substitute": "replaced by the limit divided by the square root of 2",
    "half": "replaced by half the limit",
    "impute": "imputed from a censored log-normal model",
}


def sections(views: Sequence[View], across: str = "outcomes") -> Iterator[Section]:
    """Of one outcome, or of several ``across`` which false discoveries are controlled."""
    topics = [
        (" ".join(_outcome(view)) for view in views),
        _merged(views, _exposures),
        _merged(views, _adjustment),
        chain(_models(views), _merged(views, _rates)),
        *(_merged(views, each) for each in (_estimates, questions.described, _further_analyses)),
    ]
    paragraphs = [" ".join(dict.fromkeys(sentences)) for sentences in topics]
    works = [_CREATININE for view in views if "creatinine_predictors" in view.about["options"]]
    if len(views) > 1:
        works.append(_FALSE_DISCOVERIES)
        paragraphs.append(
            f"For each method, q values control the false discovery rate across the {len(views)} "
            f"{across} ({_FALSE_DISCOVERIES.cited})."
        )
    yield Section("Methods", [*paragraphs, provenance(views[0].result)], "methods")
    yield references([_fitted(view) for view in views], works)


def _merged(views: Sequence[View], topic: Callable[[View], Iterator[str]]) -> Iterator[str]:
    """Each view's sentences, in their order. One that does not hold for all names its outcomes."""
    said = [list(topic(view)) for view in views]
    for place in zip_longest(*said):
        versions = {
            sentence: [
                view.outcome for view, own in zip(views, said, strict=True) if sentence in own
            ]
            for sentence in filter(None, place)
        }
        if len(versions) > 1 and (joined := _as_one(versions)):
            yield joined
            continue
        for sentence, outcomes in versions.items():
            narrowed = f"For {listed(outcomes)}, {sentence[0].lower()}{sentence[1:]}"
            yield sentence if len(outcomes) == len(views) else narrowed


def _as_one(versions: dict[str, list[str]]) -> str:
    """Versions of a sentence, with their outcomes, as "a logistic (for gout) or linear (for
    weight) regression". Nothing unless they differ only in a few plain words."""
    words = [sentence.split() for sentence in versions]
    most = min(map(len, words)) - 1
    start = next((k for k in range(most) if len({each[k] for each in words}) > 1), most)
    rest = most - start
    end = next((k for k in range(rest) if len({each[-1 - k] for each in words}) > 1), rest)
    own = [each[start:-end] for each in words]
    if not (start and end and all(len(x) <= _FEW_WORDS and "".join(x).isalpha() for x in own)):
        return ""
    *others, last = (
        f"{' '.join(each)} (for {listed(outcomes)})"
        for each, outcomes in zip(own, versions.values(), strict=True)
    )
    return " ".join([*words[0][:start], ", ".join(others), "or", last, *words[0][-end:]])


def _fitted(view: View) -> xr.Dataset:
    return view.result.isel(model=(view.result["status"] == "ok").to_numpy())


def references(results: Sequence[xr.Dataset], others: Sequence[Reference] = ()) -> Section:
    """The methods' works in full. Of a method that names none, its citation stands."""
    entries = {str(work) for work in others}
    for result in results:
        for label in result.indexes["model"]:
            own = result.sel(model=label)
            stored = json.loads(own["references"].item()) if "references" in own else []
            entries |= {str(Reference(**work)) for work in stored} or {own["citation"].item()}
    return Section("References", sorted(filter(None, entries), key=str.casefold), "references")


def _by_option(view: View, sentences: dict[str, str]) -> Iterator[str]:
    for option, sentence in sentences.items():
        if (columns := view.about["options"].get(option)) is not None and columns is not False:
            columns = columns if isinstance(columns, list) else [columns]
            yield sentence.format(listed(map(view.label, columns), 200))


def _outcome(view: View) -> Iterator[str]:
    about, loaded = view.about, view.about["options"]
    name = view.label(about["outcome"])
    who = f"{view.people:,} participants"
    if "subset" in loaded:
        who += f" with {view.relabelled(loaded['subset'])}"
    what = outcome_kind(about["kind"]).as_analysed.format(column=name, outcome=view.outcome)
    if about["log_outcome"]:
        what = f"the natural logarithm of {name}"
    yield f"We analysed {what} in {who}."
    if loaded.get("repeated"):
        yield f"They gave {about['rows']:,} observations, and each participant was a cluster."
    elif "subject" in loaded and loaded.get("windows") is not True:
        yield "Repeated measurements of a participant, if any, were averaged."
    if model := view.wording.get("model"):
        yield model
    sentences = _OF_THE_OUTCOME | _OF_INTERVALS if loaded.get("repeated") else _OF_THE_OUTCOME
    yield from _by_option(view, sentences)


def _exposures(view: View) -> Iterator[str]:
    loaded, exposures = view.about["options"], view.result.indexes["exposure"]
    names = labels_listed(view, exposures, 40)
    if len(exposures) > 1:
        yield f"The {len(exposures)} exposures were {names}."
    else:
        yield f"The exposure was {names}."
    if loaded.get("windows"):
        yield (
            "Exposures were measured in several windows, and each one's percentiles were those of "
            "all its windows together."
        )
    for group, members in view.about["groups"].items():
        yield f"The group {group} held {labels_listed(view, members, 40)}."
    detection = table(view.result, "detection")
    if reasons := [
        f"{100 * loaded[k]:g}% of values {x}" for k, x in _LEFT_OUT.items() if k in loaded
    ]:
        dropped = listed(map(view.label, detection.index[~detection["kept"].astype(bool)]), 40)
        yield (
            f"Exposures were left out if more than {', or more than '.join(reasons)}, which "
            f"excluded {dropped or 'none'}."
        )
    if detection["undetected"].notna().any():
        rule = _NON_DETECTS[loaded.get("non_detects", "substitute")]
        yield f"Values below the limit of detection were {rule}."
    yield from _by_option(view, _OF_THE_EXPOSURES)
    logged = view.about["log_exposures"]
    if all(logged):
        yield "Exposures entered the models as natural logarithms."
    elif any(logged):
        some = (view.label(name) for name, log in zip(exposures, logged, strict=False) if log)
        yield f"The models took natural logarithms of {listed(some, 40)}."


def _adjustment(view: View) -> Iterator[str]:
    about, loaded = view.about, view.about["options"]
    if covariates := footnotes.covariates(view):
        yield f"Models were adjusted for {covariates}."
    else:
        yield "Models were not adjusted for any covariate."
    yield from _by_option(
        view, {"splines": "We used natural cubic splines with four knots for {}."}
    )
    if (missing := loaded.get("missing")) == "keep_windows":
        yield "Participants who missed a visit were kept in the analyses of the other windows."
    elif missing:
        how = "random forests" if "imputer" in loaded else "chained equations"
        yield f"Missing {_IMPUTED[missing]} were imputed by {how}."
    if about["imputations"] > 1:
        yield f"Results were pooled over {about['imputations']} imputed data sets."
    steps = table(view.result, "flow").index
    if steps.str.startswith("Missing").any():
        other = "other " if missing else ""
        yield f"Participants who lacked any {other}variable of the analysis were excluded."
    if view.is_weighted:
        yield f"Analyses were weighted, with the weights in {view.label(loaded['weights'])}."
    design = [f"{x} ({view.label(loaded[x])})" for x in ("strata", "clusters") if x in loaded]
    if "replicate_weights" in loaded:
        yield "Standard errors came from the replicate weights."
    elif design:
        whole = ", declared on the whole sample" if "subset" in loaded else ""
        yield f"Standard errors allowed for the {listed(design)} of the design{whole}."


def described_methods(result: xr.Dataset) -> Iterator[str]:
    """A sentence or more for each method, with its citation."""
    for label in result.indexes["model"]:
        own = result.sel(model=label)
        cited = own["citation"].item()
        if "account" in own and (account := own["account"].item()):
            first, *others = account.splitlines()
            called = "" if label in first else f"here called {label}"
            named = "; ".join(filter(None, [called, cited]))
            yield f"{first.rstrip('.')} ({named})." if named else first
            yield from others
            continue
        details = [own["description"].item(), chosen_options(own), cited]
        if level := target_quantile(own["target"].item() if "target" in own else None):
            details.insert(1, f"for the {level:g} quantile")
        said = "; ".join(filter(None, details))
        yield f"We fitted {label} ({said})." if said else f"We fitted {label}."


def chosen_options(method: xr.Dataset) -> str:
    settings = json.loads(method["method_options"].item())
    return ", ".join(f"{k} = {v}" for k, v in settings.items())


def _models(views: Sequence[View]) -> Iterator[str]:
    """Each method is described once, for all the outcomes that it fitted."""
    for label in dict.fromkeys(chain(*(_fitted(view).indexes["model"] for view in views))):
        yield from _merged(views, partial(_model, label))


def _model(label: str, view: View) -> Iterator[str]:
    fitted = _fitted(view)
    return described_methods(fitted.isel(model=fitted.indexes["model"] == label))


def _rates(view: View) -> Iterator[str]:
    for method, rate in view.by_method("target_fdr").dropna().items():
        yield f"Selection by {method} aimed at a false discovery rate of {100 * rate:g}%."


def _estimates(view: View) -> Iterator[str]:
    attributes = view.result.attrs
    yield (
        f"Effects compare {attributes['profile_contrast']}, for all exposures together or for one "
        f"with the others held fixed ({attributes['profile_covariates']})."
    )
    yield "We give 95% confidence intervals and two-sided p values."
    sources = view.by_method("interval_source").dropna()
    if bayesian := listed(sources.index[sources == POSTERIOR], 40):
        yield f"The intervals of {bayesian} are credible intervals."
    if resampled := listed(sources.index[sources.str.endswith("bootstrap")], 40):
        yield f"The intervals of {resampled} come from a bootstrap."


def _further_analyses(view: View) -> Iterator[str]:
    options = view.options
    if view.has("proportional_hazards_global"):
        yield "We checked proportional hazards by score tests of a change in each effect with time."
    if view.has("mixture_by_level") or view.has("single_by_level"):
        sentence = (
            "We refitted the models within the levels of {}, and tested for effect modification "
            "by Wald tests that the levels share one effect."
        )
        yield from _by_option(view, {"modifier": sentence})
    if "analysis_kind" in view.result.coords:
        kinds, words = view.analyses()["kind"], view.analyses()["words"]
        sets = footnotes.covariate_sets(view)
        for name, columns in sets.items():
            included = footnotes.covariates(view, columns) or "no covariates"
            yield f"The model called {name} was adjusted for {included}."
        varied = ["without covariates"] if (kinds == "crude").any() else []
        if not sets and (kinds == "covariates").any():
            varied.append("with other sets of covariates")
        for name, kind in kinds[~kinds.isin(["main", "crude", "covariates", "exposures"])].items():
            own = "without weights" if kind == "weights" else words[name]
            varied.append(own if own.startswith("without") else f"with {own}")
        if (kinds == "exposures").any():
            varied.append("without each exposure in turn")
        if varied:
            yield f"As sensitivity analyses, we refitted the models {listed(varied, 40)}."
    if options["splits"]:
        yield (
            "Predictive performance and selection frequency came from "
            f"{counted(options['splits'], 'random split')} of the data, with "
            f"{options['test_size']:.0%} held out."
        )
        if rows := view.result.attrs.get("held_out_in_all"):
            yield (
                f"So few splits sufficed because together they held out at least {rows:,} "
                "observations (cases, if the outcome has them)."
            )
        yield case_definition(view)


def case_definition(view: View) -> str:
    """Who counts as a case in the held-out measures, where the outcome does not say."""
    options = view.options
    if cases := view.wording.get("cases"):
        return f"For auc and the odds ratios, {cases}."
    if not outcome_kind(view.about["kind"]).takes_cut:
        return ""
    cut = Cut(**{name: options[name] for name in ("cut", "cut_value", "tail") if name in options})
    if cut.cut_value is None:
        limits = [f"its {level:g} quantile in the training rows" for level in cut.levels]
    else:
        limits = [f"{value:g}" for value in np.atleast_1d(cut.cut_value)]
    *lower, main = (
        f"{'above' if tail == 'upper' else 'below'} {limit}"
        for tail, limit in zip(cut.tails, limits, strict=True)
    )
    other = "".join(f"; in measures ending in _lower, {words}" for words in lower)
    return f"For auc and the odds ratios, a case is a row with {view.outcome} {main}{other}."


def provenance(result: xr.Dataset) -> str:
    versions = json.loads(result.attrs["versions"])
    software = listed((f"{package} {version}" for package, version in versions.items()), 100)
    data = f" Data hash {result.attrs['data_hash'][:12]}." if result.attrs.get("data_hash") else ""
    return f"Analyses used {software}. Seed {result.attrs['seed']}.{data}"
