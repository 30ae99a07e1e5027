import io
from collections import Counter

import pytest

from nlpbench_adapters.common.sentences import SentenceSplitter
from nlpbench_adapters.protocol import Context
from nlpbench_adapters.summarization.neural.seq2seq import Seq2Seq
from nlpbench_adapters.summarization.neural.text_codec import BOUNDARY_TAG, OUTSIDE_TAG, TextCodec
from nlpbench_adapters.summarization.neural.tokenization import (
    WordNormalizer,
    count_words,
    postprocess_summary,
)
from nlpbench_adapters.summarization.neural.vocabulary import UNKNOWN, Vocabulary
from tests.adapters.summarization.headline_task import (
    TINY_OPTIONS,
    generate_pairs,
    tag_capitalized_tokens,
    train_and_load,
)

torch = pytest.importorskip("torch")
TEXTS, SUMMARIES = map(list, zip(*generate_pairs(20, 2), strict=True))


def test_copy_outputs_out_of_vocabulary_words(tmp_path):
    adapter = train_and_load(Seq2Seq(**TINY_OPTIONS, vocabulary_size=100, copy=True, beam_size=4), tmp_path)
    assert adapter.predict(TEXTS) == SUMMARIES
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("attention", ["projected", "dot", "general", "concat", "local-m", "local-p"])
def test_each_attention_learns_and_never_emits_unknown_symbol(tmp_path, attention):
    train = [
        (text, f"to {text.split()[-1]} {summary.split()[0]}") for text, summary in generate_pairs(600, 0)
    ]
    adapter = Seq2Seq(**TINY_OPTIONS | {"steps": 120}, vocabulary_size=100, attention=attention, window=30)
    adapter.train(train, [], Context(tmp_path))
    adapter.load(Context(tmp_path))
    (example,) = adapter.codec.encode_examples(train[-1:])
    assert adapter.search.network.replace_oov_ids(torch.tensor(example.target))[-2] == UNKNOWN
    for summary, text in zip(adapter.predict(TEXTS), TEXTS, strict=True):
        assert summary.startswith(f"To {text.split()[-1].lower()}")
        assert "<" not in summary


def test_encoder_uses_entity_tags(tmp_path):
    """The summary depends only on the tags, because the two texts are equal after lowercasing."""
    train = [("we saw Rose there", "person"), ("we saw rose there", "flower")] * 30
    adapter = Seq2Seq(**TINY_OPTIONS | {"steps": 60})
    context = Context(tmp_path, language="en", tagger=tag_capitalized_tokens)
    adapter.train(train, [], context)
    adapter.load(context)
    assert adapter.predict([text for text, _ in train[:2]]) == ["Person", "Flower"]
    assert adapter.facts()["entity_features"] == 5


def build_subword_codec(text, **options):
    splitter = SentenceSplitter("en")
    vocabulary = Vocabulary.build_from_subwords(
        count_words([text], splitter), WordNormalizer(lowercase=True, digit=None), 30
    )
    return TextCodec(vocabulary, splitter, **{"max_tokens": None, "tagger": None, "labels": []} | options)


def test_codec_aligns_tags_to_subwords_and_counts_17_tags_for_7_labels():
    labels = list("AGIMOPT")
    codec = build_subword_codec(
        "a b c d", tagger=lambda _: [[(1, 3, "G"), (1, 2, "P"), (3, 4, "new")]], labels=labels
    )
    (source,) = codec.encode_sources(["a bcd cd d"])
    assert codec.decode_symbols(source, source.ids[1:-1]) == ["▁a", "▁b", "c", "d", "▁c", "d", "▁d"]
    assert source.tags == [BOUNDARY_TAG, OUTSIDE_TAG, 5, 6, 6, 6, 6, OUTSIDE_TAG, BOUNDARY_TAG]
    assert codec.tag_count == 17


def test_codec_round_trips_text_through_subwords():
    text = 'The u.s.-based firm (a "start-up") paid $9.5 for ž😀.'
    codec = build_subword_codec("the firm paid for a start")
    (source,) = codec.encode_sources([text])
    assert codec.decode_summary(source, source.ids[1:-1]) == text


def test_codec_tags_only_sentences_within_limit_and_counts_truncations():
    tagged_sentences = []
    codec = build_subword_codec(
        "a b .",
        max_tokens=4,
        tagger=lambda batch: tagged_sentences.extend(batch) or tag_capitalized_tokens(batch),
    )
    sources = codec.encode_sources(["A b. B a. A a.", "A b a.", ""])
    assert [len(source.ids) for source in sources] == [len(source.tags) for source in sources] == [6, 6, 2]
    assert tagged_sentences == [["A", "b", "."], ["B", "a", "."], ["A", "b", "a", "."]]
    assert codec.truncated_input_count == 1


def test_postprocess_summary_detokenizes_and_capitalizes():
    assert postprocess_summary(" jak vybrat byt , a proč ? ") == "Jak vybrat byt, a proč?"


def test_word_normalizer_matches_casing_and_digits_of_training_text():
    gigaword = WordNormalizer.from_counts(Counter({" UNK": 9, " ##": 50, " killed": 9}), lowercase=False)
    assert gigaword.normalize_word(" A380") == " a###"
    cased = WordNormalizer.from_counts(Counter({" Praha": 1, " 12": 3, " #": 1}), lowercase=False)
    assert cased.normalize_word(" A380") == " A380"


def test_seq2seq_uses_bpemb_model_and_vectors(tmp_path, write):
    """BPEmb's models add a space before each text, and replace every digit with 0."""
    sentencepiece = pytest.importorskip("sentencepiece")
    model = io.BytesIO()
    texts = (f"{text.lower()} 00" for pair in generate_pairs(99, 0) for text in pair)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=texts, model_writer=model, model_type="bpe", vocab_size=90, minloglevel=2
    )
    files = {
        "pieces_model": write("bpe.model", model.getvalue()),
        "vectors": write("bpe.txt", "2 2\n▁left 1 2\n▁for 3 4\n"),
    }
    options = (
        TINY_OPTIONS | {"steps": 1, "learning_rate": 1e-9} | {name: str(path) for name, path in files.items()}
    )
    with pytest.raises(ValueError, match=r"dimension 2, but embedding_size is 24\. Set embedding_size = 2"):
        train_and_load(Seq2Seq(**options, tokens="pieces"), tmp_path)
    adapter = train_and_load(Seq2Seq(**options | {"embedding_size": 2}, tokens="pieces"), tmp_path)
    (source,) = adapter.codec.encode_sources(["Left for 42."])
    assert adapter.codec.decode_symbols(source, source.ids[1:-1]) == ["▁left", "▁for", "▁00", "."]
    assert adapter.search.network.embedding.weight[source.ids[2]].tolist() == pytest.approx([3, 4])


def train_output_weights(directory, **options):
    directory.mkdir(exist_ok=True)
    progress = options.pop("progress", lambda *_: None)
    adapter = train_and_load(
        Seq2Seq(**TINY_OPTIONS | {"steps": 10} | options),
        directory,
        generate_pairs(100, 0),
        progress=progress,
    )
    return torch.nn.utils.parameters_to_vector(adapter.search.network.scores.parameters())


def test_gradient_accumulation_matches_large_batch(tmp_path):
    expected = train_output_weights(tmp_path / "large", batch_tokens=400)
    assert torch.allclose(
        train_output_weights(tmp_path / "accumulated", batch_tokens=100, accumulate=4), expected, atol=1e-3
    )
    assert not torch.allclose(train_output_weights(tmp_path / "small", batch_tokens=100), expected, atol=1e-3)


def test_resumed_training_matches_uninterrupted_training(tmp_path):
    def interrupt_at_step_7(step, _):
        if step == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_output_weights(tmp_path / "resumed", dropout=0.1, progress=interrupt_at_step_7)
    assert torch.equal(
        train_output_weights(tmp_path / "resumed", dropout=0.1),
        train_output_weights(tmp_path / "uninterrupted", dropout=0.1),
    )


def test_training_stops_early_when_dev_loss_rises(tmp_path):
    steps = []
    context = Context(tmp_path, progress=lambda step, _: steps.append(step))
    Seq2Seq(**TINY_OPTIONS | {"steps": 50, "patience": 2}).train(
        [("a", "b")] * 9 + [("c", "d")], [("a", "d")], context
    )
    assert steps[-1] == 15
