import os

from nncore.io.chunks import Chunk, read_chunks


def test_windows_answers_a_pipe_without_watching_it(monkeypatch):
    source, sink = os.pipe()
    os.write(sink, b"a b\n")
    os.close(sink)
    with os.fdopen(source, encoding="utf-8") as pipe, monkeypatch.context() as patch:
        patch.setattr("sys.platform", "win32")
        patch.delattr("select.select")
        assert next(read_chunks(pipe, 100, promptly=True)) == Chunk("a b\n", before_pause=True)
