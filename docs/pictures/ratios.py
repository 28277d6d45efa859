"""Draw ratios.svg from the CPU's table of ratios in benchmarks.md. Run it after changing that."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

HERE = Path(__file__).parent
RATIO = "Best peer ÷ nncore"


def first_table_of_ratios(page: Path) -> list[dict[str, str]]:
    block = next(block for block in page.read_text().split("\n\n") if RATIO in block)
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in block.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def main() -> None:
    rows = first_table_of_ratios(HERE.parent / "benchmarks.md")
    names = [row["Work"].replace("`", "").rpartition(" (")[0] for row in rows]
    axes = Figure((7.5, 0.8 + 0.33 * len(rows)), layout="constrained").add_subplot()
    axes.bar_label(axes.barh(names, [float(row[RATIO]) for row in rows]), fmt="{:.2f}×", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("The best of PyTorch and JAX ÷ nncore, on two CPU cores")
    axes.spines[["top", "right"]].set_visible(False)
    # The same table then gives the same file.
    with matplotlib.rc_context({"svg.hashsalt": "nncore"}):
        axes.figure.savefig(HERE / "ratios.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
