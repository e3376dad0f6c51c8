"""Exposure models: each turns what was logged into the components of relevance."""

from streamppm.accumulators.moments import Moments
from streamppm.estimators.sides import CELLS, OTHERS, PAIR_TERM, SUM, SideSums
from streamppm.predictive.forward import Components, ratio


def zero_filled(
    cells: Moments, users: SideSums, items: SideSums, shape: tuple[int, int]
) -> Components:
    """The moments of the whole matrix, with absent cells as zeros."""
    density = cells.n / (shape[0] * shape[1])
    variance = zero_filled_variance(cells, density)
    user = _covariance(users, cells.mean, *shape)
    item = _covariance(items, cells.mean, *shape[::-1])
    return Components(density * cells.mean, user, item, variance - user - item)


def zero_filled_variance(cells: Moments, density: float) -> float:
    return density * (cells.variance + (1 - density) * cells.mean**2)


def _covariance(side: SideSums, mean: float, ids: float, others: int) -> float:
    """(ΣS² − Q) / (I J (J − 1)) − m², expanded about the mean so that no large terms cancel."""
    if side.table.is_sample:
        ids *= len(side.table) / side.table.distinct
    size = ids * others
    pairs = size * (others - 1)
    density, shift = side.cells / size, side.total(SUM) * side.unit / size
    pair_density = ratio(side.total(CELLS, OTHERS), pairs)
    linear = ratio(side.total(SUM, OTHERS) * side.unit, pairs) - density * shift
    products = ratio(side.total(CELLS, PAIR_TERM) * side.unit**2, pairs) - shift**2
    return mean**2 * (pair_density - density**2) + 2 * mean * linear + products


def dependent(logged: Components, theta: float) -> Components:
    """Model 1: exposures are perfectly correlated (Eq. 55)."""
    shared = (1 - theta) * logged.mean**2 / theta
    user, item = (logged.user_variance - shared) / theta, (logged.item_variance - shared) / theta
    return _relevance(logged, theta, user, item)


def independent(logged: Components, theta: float) -> Components:
    """Model 2: exposures are independent (Eq. 59). At θ = 1 it is the `original` model."""
    user, item = logged.user_variance / theta / theta, logged.item_variance / theta / theta
    return _relevance(logged, theta, user, item)


def _relevance(logged: Components, theta: float, user: float, item: float) -> Components:
    """Eq. 8 and 9."""
    mean = logged.mean / theta
    variance = logged.variance / theta + (theta - 1) * mean * mean
    return Components(mean, user, item, variance - user - item)


def observed(cells: Moments, users: SideSums, items: SideSums) -> Components:
    """From the logged cells alone, so that any skew of popularity drops out."""
    user, item = users.covariance, items.covariance
    residual = cells.variance - user - item
    spread = user * users.squares(CELLS) / users.share + item * items.squares(CELLS)
    spread += residual * cells.n
    lost = spread / cells.n**2  # the variance of ȳ, which centring takes away
    return Components(cells.mean, user + lost, item + lost, residual - lost)


def poles(logged: Components) -> list[float]:
    """The θ at which Model 1's user or item variance is zero, and its K̂ infinite (Eq. 24)."""
    square = logged.mean**2
    covariances = (logged.user_variance, logged.item_variance)
    return [square / (square + each) for each in covariances if each > 0 and square > 0]
