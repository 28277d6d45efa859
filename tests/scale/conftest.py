import numpy as np
import pytest


@pytest.fixture
def files(tmp_path):
    """For each `train` command, its arguments for a small model of a synthetic text."""
    generator = np.random.default_rng(0)
    topics = generator.integers(3, size=900)
    lines = [" ".join(f"w{word + 20 * topic}" for word in generator.zipf(1.5, 9) % 400) for topic in topics]
    (tmp_path / "text.txt").write_text("\n".join(lines))
    (tmp_path / "labelled.txt").write_text("\n".join(map("__label__{} {}".format, topics, lines)))
    shared = ["--batch-size", "33", "--dropout", "0.1", "--precision", "float32"]
    return {
        "lm": [
            "lm",
            "train",
            str(tmp_path / "text.txt"),
            "--hidden-size",
            "16",
            "--embedding-size",
            "8",
            "--samples",
            "50",
            *shared,
        ],
        "classify": ["classify", "train", str(tmp_path / "labelled.txt"), "--hidden", "16", *shared],
    }
