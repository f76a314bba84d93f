"""Luigi tasks, for `luigi --module workflows COMMAND` or as dependencies in another pipeline.

Importing this package changes no global state, unless Luigi's command line names one of its commands.
"""

from workflows.commands.base import cli
from workflows.commands.cache import Cache
from workflows.commands.cold_start import ColdStart
from workflows.commands.compare import Compare
from workflows.commands.controls import GHRSControls
from workflows.commands.evaluate import Evaluate, EvaluateFCNHSMRA, EvaluateGHRS, EvaluateHybrid
from workflows.commands.recommend import Recommend
from workflows.commands.reproduce import ReproducePapers
from workflows.commands.sweep.command import Sweep
from workflows.commands.train import Train
from workflows.commands.update import Update

__all__ = [
    "Cache",
    "ColdStart",
    "Compare",
    "Evaluate",
    "EvaluateFCNHSMRA",
    "EvaluateGHRS",
    "EvaluateHybrid",
    "GHRSControls",
    "Recommend",
    "ReproducePapers",
    "Sweep",
    "Train",
    "Update",
]

cli.configure_if_invoked({name: globals()[name] for name in __all__})
