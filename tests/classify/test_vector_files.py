import pytest

from nncore import InputError, TextClassifier


def test_vectors_for_no_single_word_are_refused_by_name(tmp_path):
    (path := tmp_path / "senses.vec").write_text("2 2\nrain.n.01 0.5 0.1\nheat.n.01 -0.4 0.2\n")
    with pytest.raises(InputError, match=r"senses\.vec"):
        TextClassifier.train([("cold rain", "wet"), ("dry heat", "dry")], vectors=path)
