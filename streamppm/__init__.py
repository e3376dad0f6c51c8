"""The number of factors and the priors for a matrix factorization, from one pass over its log."""

from importlib import import_module
from typing import TYPE_CHECKING

from streamppm.errors import StreamPPMError
from streamppm.version import __version__

if TYPE_CHECKING:
    from streamppm.accumulators.summary import Summary
    from streamppm.api.estimating import estimate, forget, history, merge, summarize, update
    from streamppm.api.training import Model, fit, load_model, verify
    from streamppm.report.result import Result

__all__ = [
    "Model",
    "Result",
    "StreamPPMError",
    "Summary",
    "__version__",
    "estimate",
    "fit",
    "forget",
    "history",
    "load_model",
    "merge",
    "summarize",
    "update",
    "verify",
]

# Loaded on first use, so that `streamppm --help` imports no numerical library.
_MODULES = {
    "Result": "report.result",
    "Summary": "accumulators.summary",
    **dict.fromkeys(
        ["estimate", "forget", "history", "merge", "summarize", "update"], "api.estimating"
    ),
    **dict.fromkeys(["Model", "fit", "load_model", "verify"], "api.training"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'streamppm' has no attribute {name!r}")
        return getattr(import_module(f"streamppm.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
