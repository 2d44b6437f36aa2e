from .categorical import Categorical as Categorical
from .gaussian import Gaussian as Gaussian
from .ridge import Ridge as Ridge
