from nlpbench_adapters.summarization.first import FirstSentences
from nlpbench_adapters.summarization.lead import LeadWords, Prefix
from nlpbench_adapters.summarization.random import RandomSentences
from tests.adapters.summarization.headline_task import load_adapter

TEXT = "Hrad 😀 otevře 31. srpna firma Brána, a. s. pro\0děti. Vstup je zdarma! Zavírá se v šest."


def load_czech(adapter, directory, seed=0):
    return load_adapter(adapter, directory, language="cs", seed=seed)


def test_first_does_not_split_at_dates_or_abbreviations(tmp_path):
    lead = TEXT.partition(" Vstup")[0]
    assert load_czech(FirstSentences(), tmp_path).predict([TEXT, "", " "]) == [lead, "", ""]
    assert load_czech(FirstSentences(full_stop=False), tmp_path).predict([TEXT]) == [lead[:-1]]
    assert load_czech(FirstSentences(sentences=9), tmp_path).predict([TEXT]) == [TEXT]


def test_random_depends_on_seed_but_not_on_batch(tmp_path):
    adapters = [load_czech(RandomSentences(), tmp_path, seed) for seed in range(20)]
    unbatched = [adapter.predict([TEXT])[0] for adapter in adapters]
    assert len(set(unbatched)) == 3
    assert unbatched == [adapter.predict(["Jiný text. Další věta.", "", TEXT])[2] for adapter in adapters]
    assert load_czech(RandomSentences(sentences=3), tmp_path).predict([TEXT]) == [TEXT]


def test_lead_and_prefix_truncate_at_word_and_character_boundaries():
    assert LeadWords(2).predict(["a  b\nc", ""]) == ["a b", ""]
    assert Prefix(4).predict(["abcde", "abcž"]) == ["abcd", "abc"]
