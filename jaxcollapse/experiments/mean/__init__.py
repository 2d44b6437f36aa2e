"""Mean estimation from contaminated data (section 2 of the paper)."""

from . import noises as noises
