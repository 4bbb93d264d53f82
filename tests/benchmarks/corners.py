"""The slowest jobs of the release, beside it."""

import tempfile
from functools import partial

from evidence import fixed, public, table
from timing import SIDES, faster, python, seconds, shown, timed


def job(asked, side, method, rows=0, exposures=0, design="continuous", file=None):
    where = {"path": str(public(file))} if file else {"rows": rows}
    return timed(asked, side, {"method": method, "design": design, "exposures": exposures} | where)[
        0
    ]


def new_process(asked, side):
    """The second of two processes, so that whatever can be kept between them has been."""
    small = {"method": "horseshoe", "rows": 500, "exposures": 5}
    timed(asked, side, small, warm=False)
    (found,) = timed(asked, side, small, warm=False)
    return found | {"seconds": found["seconds"] + found["compiling"]}


def first_demo(asked, side):
    """With no compiled kernels, but with Python's bytecode and Matplotlib's fonts cached."""
    python(asked, side, "-m", "mixhub", "demo", PYTHONDONTWRITEBYTECODE="")
    with tempfile.TemporaryDirectory() as kernels:
        demo = partial(python, asked, side, "-m", "mixhub", "demo", NUMBA_CACHE_DIR=kernels)
        return {"seconds": seconds(demo)}


def simulated(method, rows, exposures, design="continuous"):
    title = f"`{method}`, {design}, {rows:,} x {exposures}"
    return title, partial(job, method=method, rows=rows, exposures=exposures, design=design)


def on_helix(method, exposures, splined=False):
    design, note = ("helix_splined", ", with a spline") if splined else ("helix", "")
    options = {"exposures": exposures, "design": design, "file": "helix_chemicals"}
    return f"`{method}`, {exposures} HELIX chemicals{note}", partial(job, method=method, **options)


PFAS = {"method": None, "exposures": 4, "design": "pfas", "file": "nhanes_pfas_gout_cholesterol"}
# The release needs several minutes for each of the last three.
CORNERS = {
    "cox_spline": simulated("cox_spline", 2000, 20, "survival"),
    "gam": simulated("gam", 1000, 300),
    "spike_slab_helix": on_helix("spike_slab", 90),
    "spike_slab_helix_splined": on_helix("spike_slab", 90, splined=True),
    "spike_slab_survival": simulated("spike_slab", 3000, 20, "survival"),
    "spike_slab_large": simulated("spike_slab", 100_000, 20, "survival"),
    "bkmr_survival": simulated("bkmr", 3000, 5, "survival"),
    "mars": simulated("mars", 20_000, 100),
    "adaptive_lasso_mi": simulated("adaptive_lasso_mi", 20_000, 100),
    "glm_mi": simulated("glm_mi", 20_000, 100),
    "pfas": ("The default comparison, PFAS survey, 20 imputations", partial(job, **PFAS)),
    "bart": simulated("bart", 20_000, 20),
    "pymc": ("`horseshoe`, 500 x 5, in a new process", new_process),
    "demo": ("The demo's first run, compiling", first_demo),
    "bkmr_helix": on_helix("bkmr", 39),
    "bkmr_helix_splined": on_helix("bkmr", 39, splined=True),
    "super_learner": simulated("super_learner", 20_000, 100),
}


def rows(asked):
    for name, (_, measure) in CORNERS.items():
        # The release runs out of memory on this one.
        for side in ["now"] if name == "spike_slab_large" else SIDES:
            yield (name, side), partial(measure, asked, side)


def tables(stored):
    times, answers = [], []
    for name, (title, _) in CORNERS.items():
        now, old = (stored[name, side] for side in SIDES)
        memory = fixed(old["gigabytes"], 1), fixed(now["gigabytes"], 1)
        times.append([title, shown(old), shown(now), faster(now, old), *memory])
        answers.append(
            [title, *(fixed(row[k], 3) for row in (old, now) for k in ("estimate", "se"))]
        )
    return {
        "times": table(
            ["Job", "0.1.0, s", "Now, s", "Times faster", "0.1.0, GB", "Now, GB"], times
        ),
        "answers": table(["Job", "0.1.0", "Its error", "Now", "Its error"], answers),
    }
