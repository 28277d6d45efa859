"""Train the `lecture` preset on the Penn Treebank, save it, and print its figures as JSON."""

import json
import sys
import time
from pathlib import Path

import nncore

ptb, backend, precision, path = Path(sys.argv[1]), *sys.argv[2:]
started = time.perf_counter()
model = nncore.LanguageModel.train(
    ptb / "ptb.train.txt", ptb / "ptb.valid.txt", preset="lecture", backend=backend, precision=precision
)
seconds = time.perf_counter() - started
model.save(Path(path))
print(json.dumps({"perplexity": model.evaluate(ptb / "ptb.test.txt").perplexity, "seconds": seconds}))
