"""nncore, through its public calls. Batching is included, and so is tokenising when text is scored."""

import queue
import threading
import time

import nncore
from nncore import losses, nn
from tests.benchmarks.contenders import BURST_SECONDS, in_bursts
from tests.benchmarks.workloads import BETAS, DROPOUT, LEARNING_RATE, WEIGHT_DECAY, Job

BACKENDS = {"cpu": "numba", "cuda": "cupy"}
ENDLESS = {"epochs": 1_000_000, "schedule": "constant", "warmup_steps": 0}
ADAMW = {"learning_rate": LEARNING_RATE, "beta2": BETAS[1], "weight_decay": WEIGHT_DECAY}


class Stop(Exception):
    pass


def paused_between_reports(train):
    """Run `train(progress)` in a thread that goes on to its next progress report at each `advance()`."""
    orders, reports, last_step, resumed = queue.SimpleQueue(), queue.SimpleQueue(), 0, 0

    def progress(now):
        nonlocal resumed
        if time.perf_counter() - resumed < BURST_SECONDS / 2:  # The end of an epoch cut the burst short.
            return
        reports.put(now.step)
        if not orders.get():
            raise Stop
        resumed = time.perf_counter()

    def work():
        try:
            train(progress)
        except Exception as error:
            reports.put(error)

    def next_report():
        nonlocal last_step
        if isinstance(step := reports.get(), Exception):
            raise step
        done, last_step = step - last_step, step
        return done

    def advance():
        orders.put(True)
        return next_report()

    def close():
        orders.put(False)
        thread.join()

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    next_report()
    return Job(advance, close)


def train_lecture(work, device, **settings):
    model = nncore.LanguageModel.train(
        work.lines(),
        preset="lecture",
        backend=BACKENDS[device],
        holdout=0,
        batch_size=work.batch,
        precision=work.precision,
        context=work.context,
        embedding_size=work.embedding,
        hidden_size=work.hidden,
        dropout=DROPOUT,
        **ADAMW,
        **settings,
    )
    assert len(model.vocabulary) == work.vocabulary
    return model


def lecture_training(work, device):
    return paused_between_reports(lambda progress: train_lecture(work, device, progress=progress, **ENDLESS))


def small_net_training(work, device):
    with nncore.use_backend(BACKENDS[device]):
        net = nn.Sequential(
            nn.Dense(work.inputs, work.hidden, "relu", seed=0), nn.Dense(work.hidden, work.classes, seed=1)
        )
    options = {"batch_size": work.batch, "precision": "float32", **ADAMW, **ENDLESS}
    return paused_between_reports(
        lambda progress: nncore.training.fit_arrays(
            net, losses.cross_entropy, *work.examples(), progress=progress, **options
        )
    )


def scoring(work, device):
    model, lines = train_lecture(work, device, max_steps=1), work.lines()
    return Job(lambda: model.evaluate(lines).tokens)


def next_words(work, device):
    model, text = train_lecture(work, device, max_steps=1), work.lines()[0]
    return in_bursts(lambda: model.next_words(text, k=5))
