"""scikit-learn's estimator protocol without its import, which would double the time to start."""

import inspect
from typing import Any, Self

from xraybow.core.errors import require_known


class Estimator:
    """Keeps each argument of `__init__` under its name. What `fit` learns ends in `_`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in sorted(self._defaults())}

    def set_params(self, **settings: Any) -> Self:
        for name, value in settings.items():
            require_known("setting", name, self._defaults())
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        defaults, given = self._defaults(), self.get_params().items()
        changed = (f"{k}={v!r}" for k, v in given if repr(v) != repr(defaults[k]))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.base import BaseEstimator

        return BaseEstimator().__sklearn_tags__()

    def _require_fitted(self, attribute: str) -> None:
        if not hasattr(self, attribute):
            from sklearn.utils.validation import check_is_fitted

            check_is_fitted(self, attribute)

    def _defaults(self) -> dict[str, Any]:
        parameters = inspect.signature(type(self)).parameters
        return {name: each.default for name, each in parameters.items()}
