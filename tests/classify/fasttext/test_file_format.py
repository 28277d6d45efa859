import random
import struct
import tracemalloc

import numpy as np
import pytest

import nncore
from tests.classify.fasttext.files import SAMPLES, TEXTS, Sample

pytestmark = pytest.mark.usefixtures("on_numpy")

PLAIN, PRUNED = SAMPLES["softmax"].data, SAMPLES["pruned"].data
NAN = struct.pack("<f", np.nan)
EXTREMES = [0, -1, 1, 255, 2**16, 2**31 - 1, -(2**31)]


def with_integer(data, place, value):
    return data[:place] + struct.pack("<i", value) + data[place + 4 :]


REFUSED = {
    "it holds skipgram word vectors, and has no labels": Sample(model=2).data,
    "its format version is 13": Sample(version=13).data,
    "it ends inside its header": PLAIN[:20],
    "it ends inside its dictionary": PLAIN[:150],
    "it ends inside its input matrix": PLAIN[:1000],
    "it ends inside its output matrix": PLAIN[:-1],
    "it goes on for 2 bytes after": PLAIN + b"\0\0",
    r"its input matrix has the sizes \(110, 5\), where \(110, 6\) would fit": with_integer(PLAIN, 8, 6),
    "it cannot have dim 5, bucket 0": with_integer(PLAIN, 40, 0),
    "its n-grams have a length of 1,000": with_integer(PLAIN, 48, 1000),
    "the sizes of its dictionary do not add up": with_integer(PLAIN, 68, 2**31 - 1),
    "its dictionary has an entry twice": PLAIN.replace(b"sat\0", b"cat\0"),
    "a hash bucket of its pruned dictionary is out of range": with_integer(PRUNED, 40, 7),
    "it was pruned from 2,147,483,647 buckets": with_integer(PRUNED, 40, 2**31 - 1),
    "its weights hold NaN": PLAIN[:-4] + NAN,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(cause, tmp_path):
    (tmp_path / "model.bin").write_bytes(REFUSED[cause])
    with pytest.raises(nncore.ModelFileError, match=f"model.bin as a fastText classifier: {cause}"):
        nncore.load(tmp_path / "model.bin")


@pytest.mark.parametrize("count", [1, 50])
@pytest.mark.parametrize("loss", ["softmax", "hs", "ova"])
def test_nan_in_a_mapped_row_is_refused_when_a_text_meets_it(loss, count, tmp_path):
    sample = SAMPLES[loss]
    (tmp_path / "model.bin").write_bytes(sample.data.replace(sample.input[0, :1].tobytes(), NAN))
    with pytest.raises(nncore.ModelFileError, match="damaged"):
        nncore.load(tmp_path / "model.bin").predict(["the"] * count)


def damaged(data, draw):
    """Half of the damage is near the start, where most of the sizes are."""
    place = draw.randrange(draw.choice([400, len(data)]))
    return draw.choice(
        [
            data[:place],
            data[:place] + bytes([data[place] ^ 1 << draw.randrange(8)]) + data[place + 1 :],
            data[:place] + data[place + draw.randint(1, 9) :],
            data[:place] + draw.randbytes(draw.randint(1, 9)) + data[place:],
            with_integer(data, place, draw.choice(EXTREMES)),
            with_integer(data, 4 * draw.randrange(1, 23), draw.choice(EXTREMES)),
        ]
    )


@pytest.mark.parametrize("name", ["hs", "pruned", "quantised output"])
def test_a_damaged_file_works_or_gets_one_line(name, tmp_path):
    """The format has no checksum, so a changed weight or spelling cannot be noticed."""
    original, refusals = SAMPLES[name].data, []
    nncore.load(SAMPLES[name].write(tmp_path / "whole.bin")).probabilities(TEXTS)
    for seed in range(250):
        (path := tmp_path / f"{seed}.bin").write_bytes(data := damaged(original, random.Random(seed)))
        tracemalloc.start()
        try:
            found = nncore.load(path).without_warm_up().probabilities(TEXTS[:5])
            assert ((found >= 0) & (found < 1.001)).all(), seed
            assert not original.startswith(data) or data == original, seed
        except nncore.ModelFileError as error:
            refusals.append(str(error))
        finally:
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
        assert peak < 10e6, seed
    assert len(refusals) > 125
    assert not any("\n" in refusal for refusal in refusals)
