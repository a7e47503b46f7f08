"""95% confidence intervals for a share of trials."""

import scipy

_TAIL = 0.025


def clopper_pearson(successes: float, trials: float) -> tuple[float, float]:
    """The exact 95% interval for a binomial proportion.

    Parameters
    ----------
    successes : float
        From 0 to `trials`. It need not be whole.
    trials : float
        Above 0.

    Returns
    -------
    tuple of float
        The lower and the upper limit.

    References
    ----------
    .. [1] C. J. Clopper and E. S. Pearson, "The use of confidence or fiducial limits illustrated
       in the case of the binomial", Biometrika 26(4), 1934.

    Examples
    --------
    >>> [round(limit, 2) for limit in clopper_pearson(4, 4)]
    [0.4, 1.0]
    """
    failures = trials - successes
    low = scipy.special.betaincinv(successes, failures + 1, _TAIL) if successes > 0 else 0
    high = scipy.special.betaincinv(successes + 1, failures, 1 - _TAIL) if failures > 0 else 1
    return float(low), float(high)
