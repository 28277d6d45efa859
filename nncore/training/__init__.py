"""The training loop that every model uses."""

from nncore.training.arrays import fit_arrays
from nncore.training.loop import fit
from nncore.training.progress import Epoch, History, Progress, ProgressCallback
from nncore.training.settings import TrainingSettings

__all__ = ["Epoch", "History", "Progress", "ProgressCallback", "TrainingSettings", "fit", "fit_arrays"]
