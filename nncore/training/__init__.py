"""The training loop that every model uses."""

from nncore.training.arrays import fit_arrays
from nncore.training.jobs import Job, current_job, job, outdated_recipe, with_resolved_precision
from nncore.training.loop import fit
from nncore.training.memory import build_if_it_fits
from nncore.training.progress import Epoch, History, Progress, ProgressCallback
from nncore.training.settings import TrainingSettings

__all__ = [
    "Epoch",
    "History",
    "Job",
    "Progress",
    "ProgressCallback",
    "TrainingSettings",
    "build_if_it_fits",
    "current_job",
    "fit",
    "fit_arrays",
    "job",
    "outdated_recipe",
    "with_resolved_precision",
]
