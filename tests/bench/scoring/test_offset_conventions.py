"""Offset conventions that only a comparison of the gold and the predictions reveals."""

import json

import pytest

from nlpbench import InputError, score_ner_files

CHINESE = [("😀我在北京大学读书很好", [(3, 7)]), ("😀😀张三去了上海旅游了啊", [(2, 4), (6, 8)])]
CHINESE += [("李四在广州工作" + "了" * 20, [(0, 2), (3, 5)])]
TWEETS = [("😀 Visit the U.S. now", [(12, 16)]), ("Oslo froze", [(0, 4)])]
ACCENTS = [("Ships leave Lima for Oslo.", [(12, 16), (21, 25)])] * 20 + [
    ("A café in Lima opened", [(10, 14)])
]
PADDED_CHINESE = [(text + "了" * 20, ranges) for text, ranges in CHINESE]
KOREAN = [("삼성은 서울에 있다", [(0, 2), (4, 6)]), ("LG가 부산을 방문했다", [(0, 2), (4, 6)])] * 5


def count_code_units(text, encoding):
    return len(text.encode(encoding)) // len("a".encode(encoding))


CONVERTERS = {
    "code-points": lambda text, start, end: (start, end),
    "inclusive": lambda text, start, end: (start, end - 1),
    "utf-16": lambda text, *pair: [count_code_units(text[:index], "utf-16-le") for index in pair],
    "utf-8": lambda text, *pair: [count_code_units(text[:index], "utf-8") for index in pair],
    "1-based": lambda text, start, end: (start + 1, end + 1),
    "1-based-inclusive": lambda text, start, end: (start + 1, end),
}


@pytest.fixture
def write_texts(write):
    def write_texts(name, texts, convert=CONVERTERS["code-points"]):
        rows = (
            {"text": text, "spans": [[*convert(text, *pair), "LOC"] for pair in ranges]}
            for text, ranges in texts
        )
        return write(name, "".join(f"{json.dumps(row)}\n" for row in rows))

    return write_texts


@pytest.mark.parametrize(
    ("offsets", "texts"),
    [
        ("utf-16", CHINESE),
        ("utf-16", TWEETS),
        ("utf-8", ACCENTS),
        ("utf-8", PADDED_CHINESE),
        ("1-based-inclusive", ACCENTS),
        ("1-based-inclusive", CHINESE),
        ("1-based", CHINESE),
        ("inclusive", CHINESE),
    ],
)
def test_score_ner_files_rejects_undeclared_and_converts_declared_convention(write_texts, offsets, texts):
    shifted, plain = (
        write_texts("shifted.jsonl", texts, CONVERTERS[offsets]),
        write_texts("plain.jsonl", texts),
    )
    for files in ((shifted, plain), (plain, shifted)):
        with pytest.raises(InputError, match=f"offsets {offsets}[ ,.]"):
            score_ner_files(*files)
        assert score_ner_files(*files, offsets=offsets).headline.f1 == 100
    assert score_ner_files(plain, shifted, predicted_offsets=offsets).headline.f1 == 100


def test_score_ner_files_rejects_wrong_offsets_option(write_texts):
    gold = write_texts("gold.jsonl", CHINESE * 2, CONVERTERS["inclusive"])
    with pytest.raises(InputError, match=r"gold\.jsonl: .*--offsets (utf-16-)?inclusive"):
        score_ner_files(gold, write_texts("predicted.jsonl", CHINESE * 2), offsets="utf-16")


def test_score_ner_files_rejects_spans_mostly_off_word_boundaries(write_texts):
    shifted = write_texts("shifted.jsonl", ACCENTS, lambda text, start, end: (start - 3, end - 2))
    plain = write_texts("plain.jsonl", ACCENTS)
    for files in ((shifted, plain), (plain, shifted)):
        with pytest.raises(InputError, match=r"shifted\.jsonl: 41 of 41 sampled spans"):
            score_ner_files(*files)
        assert score_ner_files(*files, offsets="code-points").headline.f1 == 0


def test_score_ner_files_distinguishes_boundary_errors_from_convention(write_texts):
    gold = write_texts("gold.jsonl", [("Ships leave Lima for Oslo.", [(12, 16), (21, 25)])] * 10)
    predicted = write_texts("predicted.jsonl", [("Ships leave Lima for Oslo.", [(12, 16), (21, 26)])] * 10)
    assert score_ner_files(gold, predicted).headline.f1 == 50


def test_score_ner_files_accepts_korean_entities_before_particle(write_texts):
    gold = write_texts("gold.jsonl", KOREAN)
    assert score_ner_files(gold, gold).headline.f1 == 100
    whole_words = write_texts("words.jsonl", KOREAN, lambda text, start, end: (start, end + 1))
    assert score_ner_files(gold, whole_words).headline.f1 == 0
    inclusive = write_texts("inclusive.jsonl", KOREAN, CONVERTERS["inclusive"])
    with pytest.raises(InputError, match="--offsets inclusive"):
        score_ner_files(inclusive, gold)
    assert score_ner_files(inclusive, gold, offsets="inclusive").headline.f1 == 100
