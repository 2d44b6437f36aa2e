"""Monte Carlo for learners that retrain on data contaminated by their own earlier models.

The public names are listed in ``__init__.pyi``. They load on first use, so that importing the
package (and ``--help``) does not import JAX.
"""

import lazy_loader

from . import forks as forks
from . import source as source

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
