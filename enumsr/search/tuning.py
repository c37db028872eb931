"""The settings that decide how the guided search spends its work, and what each trades off.

Work is in the units of `runtime/work.py`: about 0.1 ms. `benchmarks/recovery.py` measures a change.
"""

from typing import NamedTuple

# The share that fits the shortest sentences in order, during the opening and after it. More raises
# the size up to which the search is complete, but leaves less for long laws and for other cores.
SHORTEST_FIRST_SHARE, LATE_SHORTEST_FIRST_SHARE = 0.1, 0.015

# Seeds get this much work before the first visit, then as much as the visits until `EARLY_WORK`,
# and then this share of it. They find most simple laws at once, and little after that.
SEEDS_HEAD_START, EARLY_WORK, LATE_SEEDS_SHARE = 30, 1500, 0.25

# The seeds for precise rows get this much work first, then half of all up to the next figure, and
# then this share. They find most algebraic laws, and delay all others.
PRECISE_HEAD_START, EARLY_PRECISE_WORK, LATE_PRECISE_SHARE = 100, 700, 0.15

# Until this much work the search runs in one piece, which always follows the best fit so far.
# After it, in jobs, which can use more cores and be saved, but learn of each other late.
OPENING_WORK = 10_000

# The work in one job. Short jobs stay up to date, and long ones cost less to send.
LEAST_JOB_WORK, MOST_JOB_WORK = 2500, 40_000

# The rows and the noise model are reviewed after this work, and then whenever it has grown by this
# factor. A change restarts the queue, so frequent reviews cost, and rare ones fit the wrong noise.
FIRST_REVIEW, REVIEW_GROWTH = 400, 1.6

# From this work on, a review weighs every noise model and looks for outliers. That is too slow for
# a search that ends within a moment.
FIRST_NOISE_REVIEW = 2500

# Under the default budget, a fit that leaves only noise is settled after this much work (more with
# over two variables), and this many times the work at which the best fit last gained much.
SETTLING_WORK, SETTLING_FACTOR = 10_000, 3

# What a unit of `scoring.complexity` costs in nats. More favours short formulas over close ones.
NATS_PER_COMPLEXITY = 1.2

# A queue entry's price is (offset + complexity) ** power. A steeper price serves short sentences
# sooner, and leaves a long law waiting.
COMPLEXITY_OFFSET, COMPLEXITY_POWER = 10, 4

# Its merit is (this + the log of the factor by which it cuts the loss) ** 2. More gives sentences
# that explain nothing yet more turns, at the cost of those that do.
LEAST_MERIT = 1.5

# The share of the best fit's loss that is taken not to be noise. Less makes merit more sensitive to
# small gains near that loss, be they real or not.
REMOVABLE_SHARE = 0.03

# A term with more free exponents than this is too slow to fit, and can imitate too much.
MOST_FREE_EXPONENTS = 10


class Detail(NamedTuple):
    """How finely the shapes of one argument are screened."""

    level: int  # of the starting values: each takes faster waves
    shapes: int  # how many of the grammar's simplest
    points: int  # starting values for each shape


COARSE, MEDIUM, FINE = Detail(0, 37, 40), Detail(1, 37, 80), Detail(2, 53, 240)
# Of factors, in logarithms.
BASES_OF_PRODUCT, BASES_OF_VARIABLE = Detail(0, 62, 40), Detail(0, 62, 80)


class Breadth(NamedTuple):
    """How widely a visit looks. A sentence that stays good is visited again, more widely."""

    price: float  # in the queue
    # What is screened:
    monomials: int
    variables: int  # at most this many single variables are arguments of shapes
    promising: int  # so are this many monomials that screened well,
    compounds: int  # and this many products, ratios, sums and differences
    fine: int  # arguments that get the fine grid
    # What is fitted:
    children: int  # the best overall
    per_phrase: int
    factors: int  # the best of those screened in logarithms
    thorough: int  # pairs of phrase and argument for which every shape is fitted


BREADTHS = (
    Breadth(1, 1700, 10, 3, 0, 0, children=10, per_phrase=1, factors=6, thorough=1),
    Breadth(5, 6000, 20, 8, 40, 8, children=50, per_phrase=3, factors=20, thorough=4),
    Breadth(40, 24000, 100, 30, 300, 80, children=200, per_phrase=10, factors=60, thorough=12),
)
