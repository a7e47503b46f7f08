"""scikit-learn's estimator protocol without its import, which would double the time to start."""

import copy
import inspect
from typing import Any, Self

from xraybow.core.errors import require_known


class Estimator:
    """Keeps each argument of `__init__` under its name. What `fit` learns ends in `_`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """List the settings.

        Parameters
        ----------
        deep : bool
            Has no effect: no setting is an estimator.

        Returns
        -------
        dict
            Each argument of the constructor, by name.
        """
        return {name: getattr(self, name) for name in sorted(self._defaults())}

    def set_params(self, **settings: Any) -> Self:
        """Change settings.

        Parameters
        ----------
        **settings : dict
            Arguments of the constructor.

        Returns
        -------
        self
            The estimator.

        Raises
        ------
        InputError
            If a name or a value is not known. Then nothing has changed.
        """
        for name in settings:
            require_known("setting", name, self._defaults())
        changed = copy.copy(self)
        vars(changed).update(settings)
        changed._check_settings()
        vars(self).update(settings)
        return self

    def __repr__(self) -> str:
        defaults, given = self._defaults(), self.get_params().items()
        changed = (
            f"{name}={value!r}" for name, value in given if repr(value) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.base import BaseEstimator

        return BaseEstimator().__sklearn_tags__()

    def _check_settings(self) -> None:
        """Raise `InputError` for a setting that has no meaning."""

    def _require_fitted(self, attribute: str) -> None:
        if not hasattr(self, attribute):
            from sklearn.utils.validation import check_is_fitted

            check_is_fitted(self, attribute)

    def _defaults(self) -> dict[str, Any]:
        parameters = inspect.signature(type(self)).parameters
        return {name: each.default for name, each in parameters.items()}
