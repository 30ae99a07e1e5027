"""Counts and fingerprints of the real corpora and the bundled samples."""

import pytest

from nlpbench_corpora.corpus import Split
from nlpbench_corpora.locate import open_corpus
from nlpbench_corpora.split_statistics import describe_corpus

EXPECTED_COUNTS = {
    "cnec2.0": ([7193, 900, 899], [25370, 3442, 3492]),
    "cnec1.0": ([4693, 587, 587], [21129, 2758, 2856]),
    "cnec1.1-extended": ([4644, 572, 577], [14358, 1871, 1906]),
    "cnec2.0-extended": ([7086, 885, 890], [14985, 2015, 2035]),
    "conll2003": ([14041, 3250, 3453], [23499, 5942, 5648]),
    "wnut17": ([3394, 1009, 1287], [1975, 836, 1079]),
    "poner": ([4188, 465, 4655], [6645, 707, 7292]),
    "uner-sk-snk": ([8483, 1060, 1061], [2707, 636, 915]),
    "uner-en-pud": ([1000], [1075]),
    "sumeczech": ([5, 151, 5], None),
    "sumeczech-text-abstract": ([5, 151, 5], None),
    "sumeczech-abstract-headline": ([5, 151, 5], None),
    "czech-articles": ([4244, 300, 500], None),
    "czech-leads": ([6456, 400, 600], None),
    "duc2003": ([624], None),
    "duc2004": ([500], None),
    "gigaword": ([4000, 1951], None),
    "reuters-headlines": ([90237, 2000, 2000], None),
}


@pytest.mark.parametrize("name", EXPECTED_COUNTS)
def test_describe_corpus_counts_documents_and_entities(shared, name):
    splits = describe_corpus(open_corpus(name)).values()
    document_counts, entity_counts = EXPECTED_COUNTS[name]
    assert [split.documents for split in splits] == document_counts
    assert [split.entities for split in splits] == (entity_counts or [0] * len(document_counts))


def test_describe_corpus_counts_train_overlap_and_nested_entities(shared):
    splits = describe_corpus(open_corpus("cnec2.0"))
    assert [split.also_in_train for split in splits.values()] == [None, 20, 19]
    assert splits["test"].nested_entities > 1000


def test_fingerprint_ignores_file_format(shared):
    corpus = open_corpus("cnec2.0")
    xml_split = Split("ner", (shared / "data/cnec2.0/data/xml/named_ent_etest.xml",))
    assert xml_split.content.fingerprint == corpus.splits["test"].content.fingerprint
    assert all(map(corpus.is_verified, corpus.splits))


def test_describe_difference_detects_one_changed_label(shared, write, tmp_path, monkeypatch):
    text = (shared / "data/conll2003/eng.testb").read_text()
    write("data/conll2003/test.txt", text)
    monkeypatch.setenv("NLPBENCH_DATA", str(tmp_path / "data"))
    assert open_corpus("conll2003").describe_difference("test") is None
    write("data/conll2003/test.txt", text.replace("I-LOC", "I-ORG", 1))
    assert "differs from the release" in open_corpus("conll2003").describe_difference("test")


@pytest.mark.parametrize("name", ["sample-cs", "sample-en", "sample-news"])
def test_bundled_sample_has_provenance_note_and_valid_test_split(name):
    corpus = open_corpus(name)
    statistics = describe_corpus(corpus)["test"]
    assert "Model-written" in corpus.note
    assert statistics.documents >= 30
    assert not statistics.also_in_train
    assert (statistics.nested_entities > 0) == (name == "sample-cs")
