"""Analyses to time, each in a process of its own: ``python jobs.py '[{"method": "glm"}]'``.

The release runs this file too, so it uses only what both versions have.
"""

import json
import os
import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from numba.core.event import Listener, install_listener

import mixhub as mh

SURVIVAL = {"time": "time", "event": "event"}
VISITS = {"subject": "id", "visit": "visit", "repeated": True}
# The options of ``load`` that declare each design, and its usual method.
DESIGNS = {
    "continuous": ({"outcome": "y"}, "glm"),
    "binary": ({"outcome": "ill"}, "glm"),
    "survival": (SURVIVAL, "cox"),
    "matched": ({"outcome": "case", "matched": "id"}, "glm"),
    "rates": ({"outcome": "count", "person_time": "years"}, "glm"),
    "extra_zeros": ({"outcome": "zeros", "person_time": "years"}, "zero_inflated"),
    "ordinal": ({"outcome": "grade", "kind": "ordinal"}, "glm"),
    "multinomial": ({"outcome": "grade", "kind": "multinomial"}, "glm"),
    "repeated": ({"outcome": "level", **VISITS}, "mixed"),
    "repeated_binary": ({"outcome": "raised", **VISITS}, "mixed"),
    "start_stop": (
        {"entry": "visit", "time": "stop", "event": "event", "subject": "id", "repeated": True},
        "cox",
    ),
    "case_cohort": ({**SURVIVAL, "event": "rare", "subcohort": "subcohort"}, "cox"),
    "competing": ({"time": "time", "event": "status", "case": 1, "competing": 2}, "fine_gray"),
    "windows": ({"outcome": "y"}, "distributed_lag"),
    "policy": ({"outcome": "y", "log_exposures": True}, "glm"),
    "mediation": ({"outcome": "level", "mediator": "y"}, "glm"),
}
WEEKS = 37


def cohort(design, rows, exposures):
    """A table with every design's columns, and the options that load it. Three exposures act, with
    a line, a curve and a product. Each ``id`` has five rows."""
    rng = np.random.default_rng([rows, exposures])
    x = 0.8 * rng.normal(size=(rows, exposures)) + 0.6 * rng.normal(size=(rows, 1))
    z, (who, visit) = rng.normal(size=rows), np.divmod(np.arange(rows), 5)
    eta = 0.3 * x[:, 0] + 0.2 * np.abs(x[:, 1]) - 0.15 * x[:, 2] * x[:, 0] + 0.3 * z
    failure, y = rng.exponential(np.exp(-eta)), eta + rng.normal(size=rows)
    own, years, event = rng.normal(size=rows)[who], rng.uniform(1, 5, rows), 1 * (failure < 0.7)
    outcomes = {
        "y": y,
        "ill": 1 * (rng.logistic(eta) > 1),
        "time": failure.clip(max=0.7),
        "event": event,
        "case": 1 * (pd.Series(failure).groupby(who).rank() == 1),
        "years": years,
        "count": rng.poisson(0.5 * years * np.exp(eta) * rng.gamma(2.5, 0.4, rows)),
        "zeros": rng.poisson(years * np.exp(eta)) * (rng.random(rows) < 0.7),
        "grade": np.digitize(rng.logistic(eta), [-1, 0, 1]),
        "level": y + own + 0.2 * visit * rng.normal(size=rows)[who],
        "raised": 1 * (rng.logistic(eta + own) > 1),
        "stop": visit + failure.clip(1e-4, 0.7),
        "rare": 1 * (failure < 0.15),
        "subcohort": 1 * (visit == 0),
        "status": event * rng.integers(1, 3, rows),
    }
    roles = DESIGNS[design][0] | {"covariates": "z"}
    if design == "windows":
        weekly = x.repeat(WEEKS, axis=1) + rng.normal(size=(rows, exposures * WEEKS))
        names = [f"x{j}_w{week + 1}" for j in range(exposures) for week in range(WEEKS)]
        table = pd.DataFrame(weekly, columns=names)
        roles["windows"] = {f"x{j}": f"x{j}_w*" for j in range(exposures)}
    else:
        table = pd.DataFrame(np.exp(x) if design == "policy" else x).add_prefix("x")
        roles["exposures"] = "x*"
    table = pd.concat([table, pd.DataFrame(outcomes).assign(z=z, id=who, visit=visit)], axis=1)
    if design == "case_cohort":
        table = table.assign(time=failure.clip(max=0.15)).query("subcohort + rare > 0")
    return table, roles


def helix(path, exposures):
    """Birth weight and the first chemicals, those of pregnancy before those of childhood."""
    table = pd.read_csv(path)
    names = [name for name in table if name.endswith("_Log2") and "_sum" not in name]
    names.sort(key=lambda name: "_madj" not in name and "_m_" not in name)
    covariates = ["e3_sex_None", "e3_gac_None", "h_age_None", "h_edumc_None"]
    return table, {"outcome": "e3_bw", "exposures": names[:exposures], "covariates": covariates}


def helix_splined(path, exposures):
    """As a line, gestational age is plainly wrong, and a comparison fits again with its curve."""
    table, roles = helix(path, exposures)
    return table, roles | {"splines": "e3_gac_None"}


def pfas(path, exposures):
    return pd.read_csv(path), {
        "outcome": "LBXTC",
        "exposures": ["LBXPFOA", "LBXPFOS", "LBXPFHS", "LBXPFNA"][:exposures],
        "log_exposures": True,
        "covariates": ["RIDAGEYR", "RIAGENDR", "RIDRETH1", "INDFMPIR", "BMXBMI", "SDDSRVYR"],
        "categorical": ["RIAGENDR", "RIDRETH1", "SDDSRVYR"],
        "subset": "RIDAGEYR >= 20",
        "weights": "WT_SUB2YR",
        "strata": "SDMVSTRA",
        "clusters": "SDMVPSU",
        "missing": "impute",
        "imputations": 20,
    }


PUBLIC = {"helix": helix, "helix_splined": helix_splined, "pfas": pfas}


def cpu():
    return time.process_time() + sum(os.times()[2:4])


class Compiling(Listener):
    """CPU seconds spent compiling or loading kernels. A large job can need some that the small one
    before it did not."""

    depth, seconds = 0, 0.0

    def on_start(self, _):
        self.depth += 1
        if self.depth == 1:
            self.seconds -= time.thread_time()

    def on_end(self, _):
        self.depth -= 1
        if self.depth == 0:
            self.seconds += time.thread_time()


def peak_gigabytes():
    """Linux's own count, since ``getrusage`` starts from the parent's."""
    if not (status := Path("/proc/self/status")).exists():
        return np.nan
    return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024 / 1e9


def analyse(
    method=None, design="continuous", rows=200, exposures=3, path=None, options=None, report=False
):
    """Load, fit, select, and give every effect with its interval. With no ``method`` it is the
    default comparison, splits and all."""
    table, roles = PUBLIC[design](path, exposures) if path else cohort(design, rows, exposures)
    asked = {"methods": [mh.method(method, **options or {})], "splits": 0} if method else {}
    start = cpu()
    with install_listener("numba:compiler_lock", Compiling()) as compiling:
        result = mh.compare(mh.load(table, **roles), **asked, seed=1, workers=1, progress=False)
        if report:
            mh.report(result, "report.html")
    found = {"seconds": cpu() - start - compiling.seconds, "compiling": compiling.seconds}
    found["gigabytes"] = peak_gigabytes()
    if unfitted := list(result["reason"].values[result["status"].values != "ok"]):
        found["unfitted"] = len(unfitted) / result["status"].size
        found["reason"] = unfitted[0][:120]
        if (result["status"] == "failed").any():
            found["failed"] = 1
    found["converged"] = float(not (result["converged"] == 0).any())
    if "mixture" in result:
        own = result["mixture"].sel(stat=["estimate", "se"]).transpose(..., "stat")
        found["estimate"], found["se"] = own.values.reshape(-1, 2)[0].tolist()
    return found


if __name__ == "__main__":
    print(json.dumps([analyse(**job) for job in json.loads(sys.argv[1])]))
