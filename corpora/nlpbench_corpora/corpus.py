"""`Corpus` and `Split`: a corpus on disk, with documents that are streamed from its files."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from nlpbench_corpora.documents import Article, Document, PartlyAnnotated, RawText, TaskName
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.entities import read_gold_documents
from nlpbench_corpora.formats.options import ReadOptions
from nlpbench_corpora.formats.summaries import read_articles
from nlpbench_corpora.scoring import ScoringOptions
from nlpbench_corpora.util.file_cache import get_file_state, get_or_compute
from nlpbench_corpora.util.hashing import DIGEST_LENGTH, compute_source_digest

SPLITS = ("train", "dev", "test", "oodtest")
TEST_SPLITS = ("test", "oodtest")
_DOCUMENT_COUNT_TOLERANCE = 0.05


@dataclass(frozen=True, kw_only=True)
class SplitContent:
    """The fingerprint and the counts of a split."""

    fingerprint: str
    """A digest of the parsed documents, which is independent of the file format."""
    document_count: int
    label_counts: dict[str, int]
    is_raw: bool
    """Whether entities are character spans in untokenized text."""
    unannotated_document_count: int = 0
    """Documents that are skipped for missing annotation. They are not part of `document_count`."""


@dataclass(frozen=True)
class ReleasedSplit:
    """The expected content of a split, as its authors released it."""

    document_count: int
    fingerprint: str | None = None
    """If None, only `document_count` is compared, within `_DOCUMENT_COUNT_TOLERANCE`."""


@cache
def _compute_reader_digest() -> str:
    return compute_source_digest(Path(__file__).parent)


@dataclass(frozen=True)
class Split:
    """Re-iterable documents, read from disk on each pass."""

    task: TaskName
    files: tuple[Path, ...]
    options: ReadOptions = field(default_factory=ReadOptions)
    _file_states: list[object] = field(default_factory=list, init=False, compare=False, repr=False)
    """The states of `files` in which they held `content`. Empty until `content` is read."""

    def __iter__(self) -> Iterator[Document]:
        self.validate_unchanged()
        yield from (
            document for document in self._read_documents() if not isinstance(document, PartlyAnnotated)
        )
        self.validate_unchanged()

    def validate_unchanged(self) -> None:
        """Raise InputError if `files` no longer hold `content`, whose fingerprint keys models and results."""
        if self._file_states and self._file_states != (states := list(map(get_file_state, self.files))):
            if self._load_content() != self.content:
                raise InputError(f"{', '.join(map(str, self.files))} changed during the run. Run again.")
            self._file_states[:] = states

    def _read_documents(self) -> Iterator[Document | PartlyAnnotated]:
        if self.task == "summarization":
            yield from read_articles(self.files, self.options)
        else:
            for path in self.files:
                yield from read_gold_documents(path, self.options)

    @cached_property
    def content(self) -> SplitContent:
        self._file_states[:] = map(get_file_state, self.files)
        return self._load_content()

    def _load_content(self) -> SplitContent:
        cache_key = ["content", self.task, asdict(self.options), _compute_reader_digest()]
        return SplitContent(**get_or_compute(cache_key, self.files, self._scan_documents))

    def _scan_documents(self) -> dict[str, Any]:
        hasher = hashlib.sha256()
        label_counts: Counter[str] = Counter()
        document_count = raw_text_count = unannotated_count = 0
        for document in self._read_documents():
            if isinstance(document, PartlyAnnotated):
                unannotated_count += 1
                continue
            document_count += 1
            hasher.update(json.dumps([document.input, sorted(document.gold)]).encode())
            raw_text_count += isinstance(document, RawText)
            if not isinstance(document, Article):
                label_counts.update(label for _, _, label in document.gold)
        if unannotated_count and not document_count:
            raise InputError(
                f"{self.files[0]}: every document has missing annotation. Mark the tokens outside "
                "entities as O, for example by assigning doc.ents."
            )
        if not document_count:
            raise InputError(f"{self.files[0]}: the file holds no documents.")
        if 0 < raw_text_count < document_count:
            raise InputError(
                f"{self.files[0]}: the files of this split mix raw text with tokenized sentences."
            )
        content = SplitContent(
            fingerprint=hasher.hexdigest()[:DIGEST_LENGTH],
            document_count=document_count,
            label_counts=dict(sorted(label_counts.items())),
            is_raw=raw_text_count > 0,
            unannotated_document_count=unannotated_count,
        )
        return asdict(content)


@dataclass(frozen=True)
class Corpus:
    name: str
    task: TaskName
    splits: Mapping[str, Split]
    _: KW_ONLY
    language: str = "und"
    rules: str | None = None
    """The key in `cnec.SCORED_TAGS` of the tags to score, or None to score all labels."""
    note: str | None = None
    releases: Mapping[str, ReleasedSplit] = field(default_factory=dict)
    scoring: ScoringOptions = field(default_factory=ScoringOptions)

    @property
    def test_splits(self) -> list[str]:
        return [name for name in TEST_SPLITS if name in self.splits]

    @property
    def is_raw(self) -> bool:
        return self.splits["test"].content.is_raw

    def describe_difference(self, split: str) -> str | None:
        """Return how the local `split` differs from the release, or None if no difference is detected."""
        release = self.releases.get(split)
        content = self.splits[split].content
        if release is None or release.fingerprint == content.fingerprint:
            return None
        count = content.document_count
        expected_count = release.document_count
        if release.fingerprint is None and abs(count / expected_count - 1) < _DOCUMENT_COUNT_TOLERANCE:
            return None
        if count == expected_count:
            return f"The {split} split differs from the release in its text or labels."
        expected = f"{expected_count:,}" if release.fingerprint else f"about {expected_count:,}"
        return f"The {split} split differs from the release: {count:,} documents, not {expected}."

    def is_verified(self, split: str) -> bool:
        """Whether the fingerprint of `split` equals that of the release."""
        release = self.releases.get(split)
        return release is not None and release.fingerprint == self.splits[split].content.fingerprint
