"""The standard normal distribution on arrays. Importing SciPy's would add a tenth of a second to every search."""

import math
from statistics import NormalDist

import numpy as np

#: The share of the distribution below each score. `erfc` keeps its precision far into the lower tail.
normal_share = np.vectorize(lambda score: math.erfc(-score / math.sqrt(2)) / 2, otypes=[float])
#: The reverse, for shares between 0 and 1.
normal_score = np.vectorize(NormalDist().inv_cdf, otypes=[float])
