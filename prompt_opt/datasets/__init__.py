"""Public data sets, readers of users' files, simulated orders and the embedded set."""

from prompt_opt.datasets.dataset import Dataset
from prompt_opt.datasets.digits import load_ranked_digits
from prompt_opt.datasets.label_files import Ratings
from prompt_opt.datasets.orders import simulate_order
from prompt_opt.datasets.reading import read_dataset
from prompt_opt.datasets.registry import dataset_names, is_cached, load_dataset
from prompt_opt.datasets.scenarios import Scenario
from prompt_opt.datasets.tickets import make_tickets

__all__ = [
    "Dataset",
    "Ratings",
    "Scenario",
    "dataset_names",
    "is_cached",
    "load_dataset",
    "load_ranked_digits",
    "make_tickets",
    "read_dataset",
    "simulate_order",
]
