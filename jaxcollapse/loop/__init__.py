"""The contaminated loop and its parts: origins, schedules, sources, workflows and weightings."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, ["distortions", "filters", "schedules", "weightings"]
)
