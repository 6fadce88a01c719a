"""The solvers, and the driver that certifies their iterates."""

from prompt_opt.solvers.admm import ADMM
from prompt_opt.solvers.cd import CD
from prompt_opt.solvers.cvxpy_route import Cvxpy
from prompt_opt.solvers.dcd import DCD
from prompt_opt.solvers.driver import solve
from prompt_opt.solvers.ipm import IPM
from prompt_opt.solvers.lbfgs import LBFGS
from prompt_opt.solvers.newton import Newton
from prompt_opt.solvers.paths import default_lams, solve_path
from prompt_opt.solvers.protocol import Solver
from prompt_opt.solvers.registry import SOLVERS
from prompt_opt.solvers.solution import Solution
from prompt_opt.solvers.stream import Stream
from prompt_opt.solvers.timing import time_solvers
from prompt_opt.solvers.watch import Progress
from prompt_opt.solvers.working_set import WorkingSet

__all__ = [
    "ADMM",
    "CD",
    "Cvxpy",
    "DCD",
    "IPM",
    "LBFGS",
    "Newton",
    "Progress",
    "SOLVERS",
    "Solution",
    "Solver",
    "Stream",
    "WorkingSet",
    "default_lams",
    "solve",
    "solve_path",
    "time_solvers",
]
