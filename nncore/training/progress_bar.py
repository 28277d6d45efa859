"""A progress bar on standard error, with the rate and the time left."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from nncore.io.messages import message_stream
from nncore.training.progress import Progress, ProgressCallback


@contextmanager
def progress_bar() -> Iterator[ProgressCallback]:
    """Give a callback that draws the bar on a terminal, and prints a line for each epoch anywhere."""
    console = Console(file=message_stream(), stderr=True, highlight=False)
    columns = (bars.BarColumn(), bars.TaskProgressColumn(), "{task.description}", bars.TimeRemainingColumn())
    with bars.Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as bar:
        task_id = bar.add_task("starting", total=None)

        def show(now: Progress) -> None:
            bar.update(task_id, completed=now.step, total=now.steps)
            task = bar.tasks[0]
            rate = f"{task.speed * now.batch_size:,.0f} examples/s" if task.speed else ""
            bar.update(task_id, description=f"loss {now.loss:.3f}  {rate}", refresh=True)
            if epoch := now.finished:
                # An epoch ends with a whole batch, so a little past the whole number.
                passes = round(epoch.epoch, 1) if epoch.epoch > 1 else epoch.epoch
                parts = [f"epoch {passes:.4g}", f"training loss {epoch.training_loss:.4f}"]
                if epoch.validation_loss is not None:
                    parts.append(f"validation loss {epoch.validation_loss:.4f}")
                console.print("  ".join([*parts, f"{task.elapsed:.1f} s", rate]).rstrip(), soft_wrap=True)

        yield show
