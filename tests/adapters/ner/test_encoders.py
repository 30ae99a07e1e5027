"""The parts of the `transformers` and `nested` adapters that test_contract.py does not cover."""

import shutil
from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nlpbench.runner.plan import Plan, PlanOptions
from nlpbench.suite.loader import Suite
from nlpbench_adapters.ner.encoder.flat import TransformersTagger
from nlpbench_adapters.ner.encoder.nested import NestedTagger
from nlpbench_adapters.ner.encoder.tag_decoders import Iob2ViterbiDecoder
from nlpbench_adapters.protocol import Context
from nlpbench_corpora.tags import decode_tags, encode_iob2
from tests.adapters import toy_corpus

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


def load_adapter(adapter, directory):
    adapter.prepare(Context(directory))
    adapter.load(Context(directory))
    return adapter


@pytest.fixture(scope="module", params=[TransformersTagger, NestedTagger])
def trained_model(request, encoder, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    adapter = request.param(encoder=encoder, steps=200, learning_rate=0.002, freeze_embeddings=False)
    adapter.train(toy_corpus.generate_examples(300, 0, request.param is NestedTagger), [], Context(directory))
    return request.param, str(directory / "model")


@pytest.mark.parametrize("precision", ["bf16", "fp16", "int8"])
def test_tagger_agrees_with_fp32_in_each_precision(trained_model, tmp_path, precision):
    adapter_class, model = trained_model
    batch = [tokens for tokens, _ in toy_corpus.generate_examples(60, 2)]
    fp32_tagger = load_adapter(adapter_class(model=model), tmp_path)
    expected = [fp32_tagger.predict([tokens])[0] for tokens in batch]
    predictions = load_adapter(adapter_class(model=model, precision=precision), tmp_path).predict(batch)
    assert fp32_tagger.predict(batch) == expected
    assert sum(map(bool, expected)) > 40
    assert sum(spans == fp32_spans for spans, fp32_spans in zip(predictions, expected, strict=True)) >= 57


def test_predict_rejects_non_finite_encoder_output(trained_model, tmp_path):
    adapter_class, model = trained_model
    scaled_directory = shutil.copytree(model, tmp_path / "scaled_directory")
    classifier = transformers.AutoModelForTokenClassification.from_pretrained(model)
    classifier.classifier.weight.data *= 1e7
    classifier.save_pretrained(scaled_directory)
    with pytest.raises(ValueError, match="output is not finite"):
        load_adapter(adapter_class(model=str(scaled_directory), precision="fp16"), tmp_path).predict(
            [["we", "saw", "Karel"]]
        )


def test_precisions_share_model_key_and_require_hardware_support(project, monkeypatch):
    tables = (
        f'[systems.{name}]\nadapter = "transformers"\ncorpora = ["tiny"]\noptions.precision = "{name}"'
        for name in ("fp32", "bf16", "int8")
    )
    project.write_suite("\n".join(tables))
    plan = Plan(Suite(), PlanOptions(only=["*[0-9]"]))
    assert (len(plan.specs), len({plan.create_cell(spec).models[0].key for spec in plan.specs})) == (3, 1)
    monkeypatch.setattr("nlpbench_adapters.common.hardware.has_any_instruction_set", lambda *_: False)
    assert "no bf16 instructions" in TransformersTagger(precision="bf16").unavailable("cpu")


@pytest.fixture
def three_layer_encoder(encoder, tmp_path):
    encoder_directory = tmp_path / "encoder_directory"
    original_model = transformers.BertModel(
        transformers.AutoConfig.from_pretrained(encoder, num_hidden_layers=3)
    )
    original_model.save_pretrained(encoder_directory)
    transformers.AutoTokenizer.from_pretrained(encoder).save_pretrained(encoder_directory)
    return encoder_directory, original_model


def test_layers_option_keeps_lowest_layers_and_rejects_excess(three_layer_encoder, tmp_path):
    encoder_directory, original_model = three_layer_encoder
    options = {"encoder": str(encoder_directory), "rank": 2, "steps": 1, "learning_rate": 1e-9}
    with pytest.raises(ValueError, match=r"layers is 4, but .* has 3"):
        TransformersTagger(layers=4, **options).train(
            toy_corpus.generate_examples(9, 0), [], Context(tmp_path)
        )
    TransformersTagger(layers=2, **options).train(toy_corpus.generate_examples(9, 0), [], Context(tmp_path))
    saved_layers = transformers.AutoModel.from_pretrained(tmp_path / "model").encoder.layer
    torch.testing.assert_close(saved_layers.state_dict(), original_model.encoder.layer[:2].state_dict())


@pytest.mark.parametrize("rank", [0, 2])
def test_frozen_layers_option_freezes_lowest_layers_and_embeddings(three_layer_encoder, tmp_path, rank):
    encoder_directory, original_model = three_layer_encoder
    options = {"encoder": str(encoder_directory), "rank": rank, "steps": 2}
    with pytest.raises(ValueError, match="frozen_layers is 3, but the encoder has 2 layers"):
        TransformersTagger(layers=2, frozen_layers=3, **options).train([], [], Context(tmp_path))
    TransformersTagger(frozen_layers=2, **options).train(
        toy_corpus.generate_examples(9, 0), [], Context(tmp_path)
    )
    trained_weights = transformers.AutoModel.from_pretrained(tmp_path / "model").state_dict()
    changed_names = {
        name
        for name, weights in original_model.state_dict().items()
        if not weights.equal(trained_weights[name])
    }
    assert {name[:15] for name in changed_names if not name.startswith("pooler")} == {"encoder.layer.2"}


@given(st.lists(st.lists(st.integers(-9, 9), min_size=5, max_size=5), max_size=4))
def test_viterbi_decoder_finds_best_valid_sequence(rows):
    tags = ["O", "B-O", "I-O", "B-X", "I-X"]
    scores = np.array(rows, dtype=np.float32).reshape(-1, 5)

    def sum_scores(sequence):
        return sum(row[tags.index(tag)] for row, tag in zip(rows, sequence, strict=True))

    sequences = map(list, product(tags, repeat=len(rows)))
    valid_sequences = [
        sequence for sequence in sequences if encode_iob2(decode_tags(sequence), len(rows)) == sequence
    ]
    (spans,) = Iob2ViterbiDecoder(tags)(scores, [len(rows)])
    assert sum_scores(encode_iob2(spans, len(rows))) == max(map(sum_scores, valid_sequences))


def test_decoder_enforces_iob2_only_if_config_has_learned_iob2(encoder, tmp_path):
    TransformersTagger(encoder=encoder, steps=1).train(
        toy_corpus.generate_examples(9, 0), [], Context(tmp_path)
    )
    directory = tmp_path / "model"
    scores = np.array([[1, 0, 2, 0, 0, 0, 0]], dtype=np.float32)  # I-O scores highest, then O
    assert TransformersTagger(model=str(directory))._load_decoder(directory)(scores, [1]) == [[]]
    transformers.AutoConfig.from_pretrained(directory, learned_iob2=False).save_pretrained(directory)
    assert TransformersTagger(model=str(directory))._load_decoder(directory)(scores, [1]) == [[(0, 1, "O")]]


@pytest.fixture
def untrained_model(encoder):
    torch.manual_seed(0)
    return transformers.AutoModelForTokenClassification.from_pretrained(encoder, id2label={0: "O", 1: "B-X"})


def encode_in_fp32_and_int8(model, words, *, encoder, directory):
    model.save_pretrained(directory / "model")
    transformers.AutoTokenizer.from_pretrained(encoder).save_pretrained(directory / "model")
    adapters = (
        TransformersTagger(model=str(directory / "model"), precision=precision)
        for precision in ("fp32", "int8")
    )
    return [load_adapter(adapter, directory)._encode_words([words]) for adapter in adapters]


def compute_median_error(fp32_vectors, int8_vectors):
    return np.median(
        np.linalg.norm(int8_vectors - fp32_vectors, axis=1) / np.linalg.norm(fp32_vectors, axis=1)
    )


def test_int8_tolerates_outlier_dimension(untrained_model, encoder, tmp_path):
    untrained_model.bert.encoder.layer[-1].output.LayerNorm.weight.data[3] = 500
    untrained_model.classifier.weight.data[:, 3] /= 500
    fp32_vectors, int8_vectors = encode_in_fp32_and_int8(
        untrained_model, toy_corpus.WORDS, encoder=encoder, directory=tmp_path
    )
    assert np.linalg.norm(int8_vectors - fp32_vectors) < 0.2 * np.linalg.norm(fp32_vectors)
    assert compute_median_error(fp32_vectors, int8_vectors) < 0.1


def test_int8_tolerates_outlier_token(untrained_model, encoder, tmp_path):
    """One neuron activates only at position 40, beyond the length of the calibration inputs."""
    untrained_model.bert.embeddings.position_embeddings.weight.data[40, 5] = 1
    layer = untrained_model.bert.encoder.layer[0]
    neurons = layer.intermediate.dense
    neurons.weight.data[0, 5] = 500
    neurons.bias.data[0] = -500 * 0.9 * untrained_model.config.hidden_size**0.5
    layer.output.dense.weight.data *= 200
    layer.output.dense.weight.data[:, 0] = 0
    vectors = encode_in_fp32_and_int8(
        untrained_model, toy_corpus.WORDS * 5, encoder=encoder, directory=tmp_path
    )
    assert compute_median_error(*vectors) < 0.1


@pytest.mark.parametrize("model_type", ["bert", "xlm-roberta"])
def test_int8_graph_has_fused_nodes_and_ignores_padding(encoder, tmp_path, model_type):
    import onnx

    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    dimensions = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 64,
    }
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=len(tokenizer),
        pad_token_id=0,
        initializer_range=0.2,
        id2label={0: "O", 1: "B-X"},
        **dimensions,
    )
    torch.manual_seed(0)
    transformers.AutoModelForTokenClassification.from_config(config).save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    batch = [toy_corpus.WORDS * 2, toy_corpus.WORDS[:2]]
    fp32_vectors, int8_vectors = (
        load_adapter(
            TransformersTagger(model=str(tmp_path / "model"), precision=precision), tmp_path
        )._encode_words(batch)
        for precision in ("fp32", "int8")
    )
    assert compute_median_error(fp32_vectors[-2:], int8_vectors[-2:]) < 0.15
    counts = Counter(node.op_type for node in onnx.load(tmp_path / "for-onnx/int8.onnx").graph.node)
    expected = {"QAttention": 2, "SkipLayerNormalization": 4, "BiasGelu": 2, "Softmax": 0, "MatMul": 0}
    assert {name: counts[name] for name in expected} == expected


def test_tagger_rejects_model_without_classifier_head(encoder, tmp_path):
    with pytest.raises(ValueError, match="not a token classifier"):
        load_adapter(TransformersTagger(model=encoder, precision="int8"), tmp_path)


@pytest.mark.parametrize("word_count", [1, 169, 170, 171, 1000])
def test_windows_select_first_subword_token_of_each_word_once(encoder, word_count):
    from nlpbench_adapters.ner.encoder.subword_tokenizer import SubwordTokenizer

    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    windows = SubwordTokenizer.from_pretrained(encoder).split_into_windows(["Annabella"] * word_count)
    first_token_ids = [window.ids[position] for window in windows for position in window.positions]
    assert tokenizer.convert_ids_to_tokens(first_token_ids) == ["Ann"] * word_count
    assert max(len(window.ids) for window in windows) <= 512
    assert all(window.positions[0] > 60 for window in windows[1:])


def test_stack_decoder_reproduces_spans_that_torch_head_learned():
    from nlpbench_adapters.ner.encoder.heads import StackHead

    examples = toy_corpus.generate_examples(8, 3, nested=True)
    torch.manual_seed(0)
    head = StackHead(examples)
    lengths = [len(tokens) for tokens, _ in examples]
    # The vectors are low-amplitude noise, so the predictions must come from the decoder's state.
    vectors = torch.randn(sum(lengths), 256) * 0.02
    optimizer = torch.optim.Adam(head.parameters(), 0.02)
    for _ in range(150):
        optimizer.zero_grad()
        head.compute_loss(vectors, examples).backward()
        optimizer.step()
    decoded = head.create_decoder()(vectors.numpy(), lengths)
    assert list(map(sorted, decoded)) == [sorted(spans) for _, spans in examples]


@pytest.mark.parametrize("seed", range(10))
def test_stack_decoder_finds_most_likely_nesting_with_unlimited_beam(monkeypatch, seed):
    from nlpbench_adapters.ner.encoder.heads import StackHead

    for limit in ("_BEAM_SIZE", "_PRUNING_MARGIN"):
        monkeypatch.setattr(f"nlpbench_adapters.ner.encoder.stack_decoder.{limit}", 9999)
    torch.manual_seed(seed)
    words = ["a", "b", "c"]
    head = StackHead([(words, [(0, 2, "X"), (0, 1, "X")])])
    vectors = torch.randn(3, 256) * 6

    def compute_log_likelihood(spans):
        scores, gold = head.compute_teacher_forced_scores(vectors, [(words, spans)])
        return scores[0].log_softmax(dim=1).gather(1, gold.T).sum().item()

    flat_spans = [decode_tags(tags) for tags in product(["O", "B-X", "I-X"], repeat=3)]
    nestings = {
        tuple(outer + inner)
        for outer, inner in product(flat_spans, flat_spans)
        if all(any(left <= start and end <= right for left, right, _ in outer) for start, end, _ in inner)
    }
    empty_spans, best_spans, _, repeated_spans = head.create_decoder()(
        vectors[[0, 1, 2, 0, 0, 1, 2]].numpy(), [0, 3, 1, 3]
    )
    assert (empty_spans, repeated_spans) == ([], best_spans)
    assert set(best_spans) == set(max(nestings, key=compute_log_likelihood))


@pytest.mark.parametrize("split_first", [False, True], ids=["roberta", "llama"])
def test_subword_tokenizer_prepends_space_for_byte_level_bpe(encoder, tmp_path, split_first):
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

    from nlpbench_adapters.ner.encoder.subword_tokenizer import SubwordTokenizer

    tokenizer = Tokenizer(models.BPE())
    steps = [pre_tokenizers.Split(Regex(r" ?\w+"), "isolated")] if split_first else []
    steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not split_first))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.train_from_iterator(["a day in Prague"] * 5, trainers.BpeTrainer(show_progress=False))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path)
    transformers.AutoConfig.from_pretrained(encoder).save_pretrained(tmp_path)
    (window,) = SubwordTokenizer.from_pretrained(str(tmp_path)).split_into_windows(["in", "Prague"])
    assert list(map(tokenizer.id_to_token, window.ids)) == ["Ġin", "ĠPrague"]
