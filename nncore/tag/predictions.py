"""What `nncore tag predict` adds to each kind of input."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from nncore.errors import InputError
from nncore.io.fields import Answer, Field, to_json
from nncore.io.sources import Source
from nncore.tag.reading import TAGS, Block, Reader
from nncore.tag.settings import DataSettings
from nncore.tag.tagger import Tagger
from nncore_jit.threads import in_threads

SPANS, PREDICTED = "spans", "predicted_"
DECIMALS = 4


class Predictions:
    """The `answers` and `fields` for `write_answers`. The first records decide between tags and spans."""

    def __init__(
        self, tagger: Tagger, sources: Sequence[Source], settings: DataSettings, prefix: str, as_json: bool
    ) -> None:
        self._as_json, self._has_several = as_json, len(sources) > 1
        self._tagger, self._reader = tagger, Reader(settings, tagger.columns, set(tagger.tag_set.names))
        self._opened: dict[Source, Iterator[Block]] = {}
        first: list[Block] = []
        for source in sources:  # Standard input can be read only once, so the reading goes on later.
            first = list(islice(blocks := self._reader.read(source), 1))
            self._opened[source] = chain(first, blocks)
            if first:
                break
        self._is_raw = bool(first) and first[0].texts is not None
        is_conll = bool(first) and first[0].layout is not None
        self.printed_as = "tsv" if is_conll and not as_json else None
        name = prefix + (SPANS if self._is_raw else TAGS)
        name = PREDICTED + name if first and first[0].batch.find(name) else name
        self.fields = [
            Field(name, "json" if self._is_raw else list[int] if tagger.tag_set.has_numbers else list[str])
        ]

    def answers(self, source: Source) -> Iterator[Answer]:
        blocks = self._opened.pop(source, None) or self._reader.read(source)
        return in_threads(self._answer, blocks, lambda block: block.batch.before_pause)

    def _answer(self, block: Block) -> Answer:
        if (block.texts is not None) != self._is_raw:
            raise InputError(
                f"{block.batch.place(0)}: raw text and lists of words cannot be tagged in one run"
            )
        if block.texts is not None:
            found = (
                to_json([span._asdict() | {"confidence": round(span.confidence, DECIMALS)} for span in spans])
                for spans in self._tagger.spans(block.texts)
            )
            return Answer(block.batch, values=[list(found)])
        tags, printed = self._tagger.tag_block(block.words), None
        if block.layout is not None and not self._as_json:
            rest = iter(tags)
            printed = "".join(
                one.filled(map(str, next(rest)) if one.words else (), block.layout) for one in block.sentences
            )
            if self._has_several and block.sentences and block.sentences[-1].lines[-1].strip():
                printed += "\n"  # Or the next file's first sentence would join this one.
        return Answer(block.batch, values=[tags], printed=printed)
