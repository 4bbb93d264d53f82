"""Public kernels that families share. Importing this loads numba: do it on first use."""

from mixhub.contract.arrays import Array, IntArray, Mask
from mixhub.numerics.adjustment import Adjustment, profile_out
from mixhub.numerics.any_likelihood import derivatives
from mixhub.numerics.basis_model import (
    BasisModel,
    Separated,
    fit_basis,
    identified_fit,
    require_enough_rows,
)
from mixhub.numerics.bends import bend_penalty, tolerable_share
from mixhub.numerics.bias_reduction import (
    IDLE_EDF,
    NEARLY_SEPARATED,
    bias_reduced,
    determinant_slope,
    firth,
)
from mixhub.numerics.chains import (
    ChainReport,
    posterior_table,
    run_chains,
    watched_contrasts,
    watched_profiles,
)
from mixhub.numerics.compiled import VECTORISED, kernel, subkernel
from mixhub.numerics.conditional import within_sets
from mixhub.numerics.convergence import Convergence, convergence
from mixhub.numerics.covariance import CentredDesign, center_columns, uncentred
from mixhub.numerics.cox import CoxLikelihood
from mixhub.numerics.cox_kernels import risk_set_means, risk_totals
from mixhub.numerics.debiased_draws import debiased_members
from mixhub.numerics.debiasing import (
    CASES_FOR_FULL_MODEL,
    MAX_TERMS,
    full_model,
    with_intervals,
)
from mixhub.numerics.descent import descend, line_search
from mixhub.numerics.false_discoveries import control_fdr
from mixhub.numerics.follow_up import LifeTable, time_bins
from mixhub.numerics.joint_test import joint_p_value
from mixhub.numerics.likelihood_kernels import State
from mixhub.numerics.likelihoods import CANONICAL_LINK, Likelihood, likelihood, weighted_gram
from mixhub.numerics.limits import require_at_most, require_memory, require_size
from mixhub.numerics.linear import (
    independent_columns,
    invert,
    invert_factor,
    root,
    solve,
    varying_columns,
)
from mixhub.numerics.links import LINKS, relink
from mixhub.numerics.newton import Solution, newton
from mixhub.numerics.nonnegative import mix_atoms, nonnegative_quadratic
from mixhub.numerics.ordinal import OrdinalLikelihood
from mixhub.numerics.pair_moments import PairedColumns
from mixhub.numerics.percentiles import quantile
from mixhub.numerics.predictors import Predictors
from mixhub.numerics.quantile_scores import ProductScores, QuantileScores, signed_weights
from mixhub.numerics.reml import cautious, choose_smoothing, given_smoothing
from mixhub.numerics.small_sample import (
    effective_rows,
    has_few_cases,
    informative_rows,
    is_nearly_quadratic,
    sandwich_df,
)
from mixhub.numerics.splines import Spline
from mixhub.numerics.terms import (
    Chosen,
    Covariates,
    CubedComponent,
    Linear,
    LogTime,
    Mapped,
    Products,
    Smooth,
    Tensor,
    Term,
    Terms,
)
from mixhub.numerics.threads import in_threads
from mixhub.numerics.tune import (
    Folds,
    Tuning,
    cross_validate,
    held_out_deviance,
    held_out_masks,
    tune,
)
from mixhub.numerics.unequal_variances import leverages

__all__ = [
    "CANONICAL_LINK",
    "CASES_FOR_FULL_MODEL",
    "IDLE_EDF",
    "LINKS",
    "MAX_TERMS",
    "NEARLY_SEPARATED",
    "VECTORISED",
    "Adjustment",
    "Array",
    "BasisModel",
    "CentredDesign",
    "ChainReport",
    "Chosen",
    "Convergence",
    "Covariates",
    "CoxLikelihood",
    "CubedComponent",
    "Folds",
    "IntArray",
    "LifeTable",
    "Likelihood",
    "Linear",
    "LogTime",
    "Mapped",
    "Mask",
    "OrdinalLikelihood",
    "PairedColumns",
    "Predictors",
    "ProductScores",
    "Products",
    "QuantileScores",
    "Separated",
    "Smooth",
    "Solution",
    "Spline",
    "State",
    "Tensor",
    "Term",
    "Terms",
    "Tuning",
    "bend_penalty",
    "bias_reduced",
    "cautious",
    "center_columns",
    "choose_smoothing",
    "control_fdr",
    "convergence",
    "cross_validate",
    "debiased_members",
    "derivatives",
    "descend",
    "determinant_slope",
    "effective_rows",
    "firth",
    "fit_basis",
    "full_model",
    "given_smoothing",
    "has_few_cases",
    "held_out_deviance",
    "held_out_masks",
    "identified_fit",
    "in_threads",
    "independent_columns",
    "informative_rows",
    "invert",
    "invert_factor",
    "is_nearly_quadratic",
    "joint_p_value",
    "kernel",
    "leverages",
    "likelihood",
    "line_search",
    "mix_atoms",
    "newton",
    "nonnegative_quadratic",
    "posterior_table",
    "profile_out",
    "quantile",
    "relink",
    "require_at_most",
    "require_enough_rows",
    "require_memory",
    "require_size",
    "risk_set_means",
    "risk_totals",
    "root",
    "run_chains",
    "sandwich_df",
    "signed_weights",
    "solve",
    "subkernel",
    "time_bins",
    "tolerable_share",
    "tune",
    "uncentred",
    "varying_columns",
    "watched_contrasts",
    "watched_profiles",
    "weighted_gram",
    "with_intervals",
    "within_sets",
]
