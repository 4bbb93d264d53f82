"""The Gaussian kernel as a short sum of products of features, and the algebra on them.

On the principal axes of the scaled exposures the kernel is a product of one-dimensional kernels,
and Mehler's formula expands each in Hermite functions (Rasmussen and Williams 2006, section 4.3).
The series is exact for any data; a normal distribution only decides how fast it converges. One
feature costs one recurrence step from two earlier ones, so ``m`` features of ``n`` points cost
``n m`` multiplications where a pivoted Cholesky factor costs ``n m^2``.

Arrays hold points along their last dimension. All compiled code is in this file, because numba's
cache does not notice a change to a callee in another one.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address
from numpy.typing import NDArray

from mixhub.numerics import VECTORISED, Array, IntArray, kernel, subkernel

BLOCK = 256  # Points handled at a time, so that their features stay in the processor's cache.
LOWER, TRANSPOSE, VECTORS = 0, 1, 2  # Places in FLAGS.
FLAGS = np.frombuffer(b"UTV", dtype=np.uint8)  # Fortran's upper triangle is C's lower one.

vectorised, inner = kernel(fastmath=VECTORISED), subkernel(fastmath=VECTORISED)


def _routine(library: str, name: str, arguments: int) -> Any:
    """A routine of SciPy's BLAS or LAPACK that compiled code can call and still be cached."""
    symbol = f"mixhub_bkmr_{name}"
    add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(symbol, types.void(*[types.uintp] * arguments))


_dsyrk = _routine("blas", "dsyrk", 10)
_ssyrk = _routine("blas", "ssyrk", 10)
_dpotrf = _routine("lapack", "dpotrf", 5)
_dsyev = _routine("lapack", "dsyev", 9)


class Basis(NamedTuple):
    """Features whose inner product approximates the kernel from below."""

    active: IntArray  # [input]: the columns in the kernel
    rotation: Array  # [axis, input]: scales the columns and turns them onto principal axes
    spread: Array  # [axis]: sqrt(1 + 8 variance), from which Mehler's constants follow
    steps: IntArray  # [feature, 3]: the feature it extends, along which axis, to what degree


@inner
def _add_gram(rows: Array, count: int, sign: float, gram: Array) -> None:
    """Add ``sign`` times the inner products of ``rows[:, :count]`` to the lower triangle. Both
    arrays are in double precision, or both in single."""
    sizes = np.empty(3, np.int32)
    sizes[0], sizes[1], sizes[2] = rows.shape[0], count, rows.shape[1]
    factors = np.empty(2, gram.dtype)
    factors[0], factors[1] = sign, 1
    order = sizes.ctypes.data
    arguments = (
        FLAGS[LOWER:].ctypes.data, FLAGS[TRANSPOSE:].ctypes.data, order, sizes[1:].ctypes.data,
        factors.ctypes.data, rows.ctypes.data, sizes[2:].ctypes.data, factors[1:].ctypes.data,
        gram.ctypes.data, order,
    )  # fmt: skip
    if gram.itemsize == 4:
        _ssyrk(*arguments)
    else:
        _dsyrk(*arguments)
    _keep(sizes, factors)


@subkernel
def _keep(sizes: NDArray[np.int32], values: Array) -> int:
    """A last use of arrays whose addresses Fortran holds; numba frees them after it."""
    return sizes.size + values.size


@inner
def _principal_axes(covariance: Array, active: IntArray, scales: Array) -> tuple[Array, Array]:
    """The ``rotation`` and ``spread`` of a basis, widest axis first."""
    k = len(active)
    vectors, spread, work = np.empty((k, k)), np.empty(k), np.empty(8 * k + 1)
    for a in range(k):
        for b in range(k):
            # Negated, because LAPACK sorts upwards.
            vectors[a, b] = -covariance[active[a], active[b]] * math.sqrt(scales[a] * scales[b])
    sizes = np.empty(4, np.int32)
    sizes[0], sizes[1], sizes[2] = k, max(k, 1), len(work)
    _dsyev(
        FLAGS[VECTORS:].ctypes.data, FLAGS[LOWER:].ctypes.data, sizes.ctypes.data,
        vectors.ctypes.data, sizes[1:].ctypes.data, spread.ctypes.data, work.ctypes.data,
        sizes[2:].ctypes.data, sizes[3:].ctypes.data,
    )  # fmt: skip
    _keep(sizes, work)
    for a in range(k):
        spread[a] = math.sqrt(1.0 + 8.0 * max(-spread[a], 0.0))
        total = 0.0
        for b in range(k):
            total += vectors[a, b]
        for b in range(k):
            # A fixed sign makes the features move smoothly with the scales.
            vectors[a, b] *= math.copysign(math.sqrt(scales[b]), total)
    return vectors, spread


@inner
def _start(
    inputs: Array,
    first: int,
    count: int,
    active: IntArray,
    rotation: Array,
    spread: Array,
    axes: Array,
    out: Array,
) -> None:
    """Put ``count`` points on the axes, and their feature of degree zero in ``out[0]``."""
    constant = 0.0
    envelope = out[0]
    for i in range(count):
        envelope[i] = 0.0
    for a in range(len(active)):
        axis = axes[a]
        for i in range(count):
            axis[i] = 0.0
        for b in range(len(active)):
            loading, column = rotation[a, b], inputs[active[b], first:]
            for i in range(count):
                axis[i] += loading * column[i]
        decay = 2.0 / (spread[a] + 1.0)
        constant += 0.5 * math.log(decay * math.sqrt(spread[a]))
        for i in range(count):
            envelope[i] += decay * axis[i] * axis[i]
    for i in range(count):
        envelope[i] = math.exp(constant - envelope[i])


@inner
def _extend(
    feature: int, count: int, spread: Array, steps: IntArray, axes: Array, out: Array
) -> None:
    """Fill ``out[feature]`` by Hermite's recurrence."""
    parent, axis, degree = steps[feature, 0], steps[feature, 1], steps[feature, 2]
    before, t = steps[parent, 0], spread[axis]
    # Outside the roots, the compiler would move the divisions into the loop.
    rise = math.sqrt(8.0 * t / (degree * (t + 1.0) ** 2))
    fall = math.sqrt((degree - 1.0) / degree * ((t - 1.0) / (t + 1.0)) ** 2)
    for i in range(count):
        out[feature, i] = rise * axes[axis, i] * out[parent, i] - fall * out[before, i]


@vectorised
def choose_basis(
    inputs: Array,
    weights: Array,
    covariance: Array,
    active: IntArray,
    scales: Array,
    signal: float,
    point_weight: float,
    tolerance: float,
    max_rank: int,
) -> tuple[Array, Array, IntArray]:
    """The ``rotation``, ``spread`` and ``steps`` of the shortest basis that meets ``tolerance``.

    Features are taken in order of what they add to the kernel of the weighted ``inputs`` [column,
    point] off its diagonal; the diagonal is made exact later, so a lone outlier needs none.
    Leaving out features with signal-to-noise ratios ``s`` changes the log likelihood by an error
    of variance about ``sum(s^2) / 2``, which is at most ``max(s) sum(s) / 2``. The search stops
    when the root of that bound is below ``tolerance``, or at ``max_rank``.
    """
    k, n = len(active), len(weights)
    rotation, spread = _principal_axes(covariance, active, scales)
    axes, values = np.empty((k, n)), np.empty((max_rank + 1, n))
    steps = np.zeros((max_rank + 1, 3), np.int64)
    waiting, energies = np.empty((3 * max_rank, 3), np.int64), np.empty(3 * max_rank)
    _start(inputs, np.int64(0), n, active, rotation, spread, axes, values)
    total = 0.0
    for i in range(n):
        total += weights[i]
        values[0, i] *= math.sqrt(weights[i])
    left, rank, queued = total, 1, 0
    while rank < max_rank:
        last = rank - 1
        for i in range(n):
            left -= values[last, i] ** 2
        if left <= 1e-12 * total:
            break
        ratio = signal / (1.0 + signal * point_weight * left / total)  # What is left is noise.
        least = 2.0 * tolerance**2 / (ratio**2 * left)
        # Extending only along the last axis or a later one reaches each product exactly once.
        # Narrower axes hold less, so each waits until the one before it has been taken.
        parent, own = steps[last, 0], steps[last, 1]
        for candidate in range(3 if own > steps[parent, 1] else 2):
            steps[rank, 0] = last if candidate < 2 else parent
            steps[rank, 1] = own + 1 if candidate else own
            steps[rank, 2] = 1 if candidate else steps[last, 2] + 1
            if steps[rank, 1] == k:
                break
            _extend(rank, n, spread, steps, axes, values)
            squares, fourths = 0.0, 0.0
            for i in range(n):
                squares += values[rank, i] ** 2
                fourths += values[rank, i] ** 4
            for place in range(3):
                waiting[queued, place] = steps[rank, place]
            energies[queued] = math.sqrt(max(squares**2 - fourths, 0.0))
            queued += 1
        best = 0
        for candidate in range(queued):
            if energies[candidate] > energies[best]:
                best = candidate
        if queued == 0 or energies[best] < least:
            break
        queued -= 1
        for place in range(3):
            steps[rank, place], waiting[best, place] = waiting[best, place], waiting[queued, place]
        energies[best] = energies[queued]
        _extend(rank, n, spread, steps, axes, values)
        rank += 1
    return rotation, spread, steps[:rank].copy()


@vectorised
def fill_features(
    inputs: Array,
    first: int,
    count: int,
    active: IntArray,
    rotation: Array,
    spread: Array,
    steps: IntArray,
    out: Array,
    left: Array,
) -> None:
    """Write the features of ``count`` points to ``out``, and the variance they miss to ``left``."""
    axes = np.empty((len(active), count))
    _start(inputs, first, count, active, rotation, spread, axes, out)
    for i in range(count):
        left[i] = 1.0 - out[0, i] ** 2
    for feature in range(1, len(steps)):
        _extend(feature, count, spread, steps, axes, out)
        for i in range(count):
            left[i] -= out[feature, i] ** 2
    for i in range(count):
        left[i] = max(left[i], 0.0)


@vectorised
def factorise(
    active: IntArray,
    rotation: Array,
    spread: Array,
    steps: IntArray,
    inputs: Array,
    columns: Array,
    weights: Array,
    within: Array,
    clusters: IntArray,
    n_clusters: int,
    signal: float,
    cluster_signal: float,
    single: bool,
) -> tuple[Array, Array, float, float]:
    """Integrate out the features' coefficients, the covariates' and the random intercepts.

    ``columns`` [column, point] holds the covariates and then the response. The variance that the
    features miss at a point joins that point's noise, so the kernel's diagonal is exact.
    ``single`` takes the cross products in single precision, which halves their cost.

    Returns the Cholesky factor (lower triangle) of the posterior precision bordered by the
    response, the missed variance [point], the log determinant and the residual sum of squares.
    The determinant is infinite if the factorisation fails.
    """
    rank, n = len(steps), len(weights)
    size = rank + len(columns)
    gram, block = np.zeros((size, size)), np.empty((size, BLOCK))
    narrow = size if single else 0
    single_gram = np.zeros((narrow, narrow), np.float32)
    single_block = np.empty((narrow, BLOCK), np.float32)
    sums, mass = np.zeros((size, n_clusters)), np.zeros(n_clusters)
    left, root = np.empty(n), np.empty(BLOCK)
    log_determinant, product = 0.0, 1.0
    for first in range(0, n, BLOCK):
        count = min(BLOCK, n - first)
        missed, weight = left[first:], weights[first:]
        fill_features(inputs, first, count, active, rotation, spread, steps, block, missed)
        for i in range(count):
            root[i] = math.sqrt(weight[i] / (1.0 + signal * missed[i] * weight[i]))
        for i in range(count):
            product *= 1.0 + signal * missed[i] * weight[i]
            if product > 1e100:  # One logarithm serves many points.
                log_determinant, product = log_determinant + math.log(product), 1.0
        for row in range(rank, size):
            column = columns[row - rank, first:]
            for i in range(count):
                block[row, i] = column[i]
        if single:
            for row in range(size):
                for i in range(count):
                    value = root[i] * block[row, i]  # Denormal products are slow.
                    single_block[row, i] = value if abs(value) > 1e-15 else 0.0
            _add_gram(single_block, count, np.float64(1.0), single_gram)
        else:
            for row in range(size):
                for i in range(count):
                    block[row, i] *= root[i]
            _add_gram(block, count, np.float64(1.0), gram)
        if n_clusters:
            for i in range(count):
                cluster = clusters[first + i]
                mass[cluster] += root[i] ** 2
                for row in range(size):
                    sums[row, cluster] += root[i] * block[row, i]
    for row in range(narrow):
        for other in range(row + 1):
            gram[row, other] = single_gram[row, other]
    log_determinant += math.log(product) + rank * math.log(signal)
    if n_clusters:
        for cluster in range(n_clusters):
            log_determinant += math.log1p(cluster_signal * mass[cluster])
            shrink = math.sqrt(cluster_signal / (1.0 + cluster_signal * mass[cluster]))
            for row in range(size):
                sums[row, cluster] *= shrink
        _add_gram(sums, n_clusters, np.float64(-1.0), gram)
    for row in range(rank):
        gram[row, row] += 1.0 / signal
    for row in range(rank, size):
        for other in range(rank, row + 1):
            gram[row, other] += within[row - rank, other - rank]
    sizes = np.zeros(2, np.int32)
    sizes[0] = size
    order = sizes.ctypes.data
    _dpotrf(FLAGS[LOWER:].ctypes.data, order, gram.ctypes.data, order, sizes[1:].ctypes.data)
    if sizes[1]:
        return gram, left, math.inf, 1.0
    for row in range(size - 1):
        log_determinant += 2.0 * math.log(gram[row, row])
    return gram, left, log_determinant, gram[size - 1, size - 1] ** 2


@vectorised
def integrate_out(
    sample: Array,
    sample_weights: Array,
    covariance: Array,
    point_weight: float,
    tolerance: float,
    max_rank: int,
    inputs: Array,
    columns: Array,
    weights: Array,
    within: Array,
    clusters: IntArray,
    n_clusters: int,
    scales: Array,
    signal: float,
    cluster_signal: float,
    single: bool,
) -> tuple[float, float]:
    """`choose_basis`, then `factorise`, for the log determinant and the residual sum of squares.

    Among few points, handing their arrays to Python costs as much as the two do.
    """
    active, kept, k = np.empty(len(scales), np.int64), np.empty(len(scales)), 0
    for column in range(len(scales)):
        if scales[column]:
            active[k], kept[k] = column, scales[column]
            k += 1
    rotation, spread, steps = choose_basis(
        sample, sample_weights, covariance, active[:k], kept[:k], signal, point_weight, tolerance,
        max_rank,
    )  # fmt: skip
    _, _, log_determinant, residual_squares = factorise(
        active[:k], rotation, spread, steps, inputs, columns, weights, within, clusters, n_clusters,
        signal, cluster_signal, single,
    )  # fmt: skip
    return log_determinant, residual_squares


def features(basis: Basis, inputs: Array, first: int, count: int) -> tuple[Array, Array]:
    """Features [feature, point] of ``count`` points from ``first``, and the variance they miss."""
    count = min(count, inputs.shape[1] - first)
    out, left = np.empty((len(basis.steps), count)), np.empty(count)
    fill_features(inputs, first, count, *basis, out, left)
    return out, left
