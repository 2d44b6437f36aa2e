"""Recursive PAC learning (section 3 of the paper)."""

from . import learners as learners
from . import problems as problems
