"""Compares nncore's classifiers with tuned fastText and scikit-learn, and prints the tables of the docs.

Run `python -m tests.benchmarks.classifiers DATA`, where DATA has a folder with `train.txt` and `test.txt`
for each set. It needs the `fasttext` program and scikit-learn. The status is 1 if a target is missed.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from nncore_jit.threads import thread_count
from tests.benchmarks.classifiers import texts
from tests.benchmarks.classifiers.report import heading, row

CALIBRATED = ("banking77", "clinc150")
SVM_MEAN = 85.2


def both(pair, field, digits=1):
    values = [getattr(outcome, field) for outcome in pair]
    return "-" if None in values else " / ".join(f"{value:.{digits}f}" for value in values)


def text_checks(data, sets, threads, lines):
    """Print a row for each set, and return the checks as (name, target, result, whether it is met)."""
    pairs = {}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        print(f"Warming up took {texts.warm_up(data / sets[0], scratch):.1f} s. Cells are nncore / fastText.")
        heading(
            "Set",
            "Precision at 1",
            "Training, s",
            f"{lines:,} lines, s",
            "Model, MB",
            "nncore's calibration error",
        )
        for name in sets:
            pair = pairs[name] = [
                run(data / name, scratch, threads, lines) for run in (texts.ours, texts.tuned_fasttext)
            ]
            figures = "precision", "training_seconds", "predicting_seconds", "megabytes"
            row(name, *(both(pair, field) for field in figures), f"{pair[0].calibration_error:.3f}")
        original = data / "banking77" / "original"
        as_csv = None
        if "banking77" in sets and original.exists():
            as_csv = texts.ours(original, scratch, threads, 0, "train.csv", "test.csv").precision

    def ratio(field):
        ours, theirs = (sum(getattr(pair[side], field) for pair in pairs.values()) for side in (0, 1))
        return ours / theirs, f"{ours:.1f} / {theirs:.1f} = {ours / theirs:.2f}"

    lead = min(ours.precision - theirs.precision for ours, theirs in pairs.values())
    mean = statistics.mean(ours.precision for ours, _ in pairs.values())
    largest = max(ours.megabytes / theirs.megabytes for ours, theirs in pairs.values())
    checks = [
        ("Smallest lead in precision", "≥ 0", f"{lead:+.1f}", lead >= 0),
        ("Mean precision", f"≥ {SVM_MEAN}", f"{mean:.2f}", mean >= SVM_MEAN),
        ("Largest ratio of model sizes", "≤ 1", f"{largest:.2f}", largest <= 1),
    ]
    totals = [("Model files, MB", "megabytes", 3), ("Training, s", "training_seconds", 2)]
    for name, field, times in totals + [("Predicting, s", "predicting_seconds", 2)] * bool(lines):
        share, shown = ratio(field)
        checks.append((name, f"≤ 1/{times}", shown, share <= 1 / times))
    for name in sorted(pairs.keys() & CALIBRATED):
        error = pairs[name][0].calibration_error
        checks.append((f"Calibration error, {name}", "≤ 0.03", f"{error:.3f}", error <= 0.03))
    if as_csv is not None:
        converted = pairs["banking77"][0].precision
        shown = f"{as_csv:.1f} / {converted:.1f}"
        checks.append(("banking77, sorted CSV / converted", "within 0.5", shown, as_csv >= converted - 0.5))
    return checks


def table_checks(threads):
    from tests.benchmarks.classifiers import tables

    checks = []
    heading("Table", "Epochs", "`fit`, s, nncore / scikit-learn", "Accuracy", "Deviation over seeds")
    for name, x, y, epochs in tables.problems():
        ours, theirs = pair = tables.compare(x, y, epochs, threads)
        row(name, str(epochs), both(pair, "seconds", 2), both(pair, "accuracy"), both(pair, "deviation"))
        speed, lead = theirs.seconds / ours.seconds, ours.accuracy - theirs.accuracy
        noise = 2 * max(ours.deviation, theirs.deviation)
        checks.append((f"`MLPClassifier` speed, {name}", "≥ 3×", f"{speed:.1f}×", speed >= 3))
        checks.append(
            (f"`MLPClassifier` accuracy, {name}", f"≥ -{noise:.1f}", f"{lead:+.1f}", lead >= -noise)
        )
    return checks


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--sets", nargs="*", default=texts.SETS, help="the text sets; may be none")
    parser.add_argument(
        "--lines", type=int, default=1_000_000, help="lines to predict for each set; may be 0"
    )
    parser.add_argument("--threads", type=int, default=thread_count())
    parser.add_argument("--no-tables", action="store_true", help="leave out the comparison with scikit-learn")
    given = parser.parse_args()

    checks = text_checks(given.data, given.sets, given.threads, given.lines) if given.sets else []
    checks += [] if given.no_tables else table_checks(given.threads)
    heading("Check", "Target", "Result", "Met")
    for *cells, is_met in checks:
        row(*cells, "yes" if is_met else "NO")
    return int(not all(check[-1] for check in checks))


if __name__ == "__main__":
    sys.exit(main())
