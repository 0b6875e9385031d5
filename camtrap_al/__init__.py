"""Active learning for camera-trap labelling campaigns."""

import os
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from camtrap_al.api import predict, suggest
    from camtrap_al.domain.errors import UserError
    from camtrap_al.domain.policy import PolicyName
    from camtrap_al.learning.policies.vig_exact import information_gain

__all__ = ["PolicyName", "UserError", "information_gain", "predict", "suggest"]

# ONNX Runtime and huggingface_hub read these variables once, on import. Every worker process,
# including a cluster's, imports this package before either library.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

_EXPORT_MODULES = {
    "PolicyName": "domain.policy",
    "UserError": "domain.errors",
    "information_gain": "learning.policies.vig_exact",
    "predict": "api",
    "suggest": "api",
}


def __getattr__(name: str) -> object:
    """Import and return the public attribute `name`. Lazy imports keep SciPy out of start-up."""
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_EXPORT_MODULES[name]}:{name}")
