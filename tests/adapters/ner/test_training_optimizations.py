"""Each training optimization must give the same result as the reference implementation."""

from copy import deepcopy

import pytest

from nlpbench_adapters.common.hardware import has_any_instruction_set
from nlpbench_adapters.protocol import Context
from nlpbench_corpora.tags import encode_bioes
from tests.adapters import toy_corpus

torch = pytest.importorskip("torch")

FLAIR_SIZES = {"max_vectors": 10, "hidden_size": 8}


def assert_same_loss_and_gradients(actual, expected, parameters):
    assert actual.item() == pytest.approx(expected.item(), rel=1e-5)
    gradients = (torch.autograd.grad(loss, parameters) for loss in (actual, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("crf", [True, False])
def test_flair_loss_matches_reference(flair, tmp_path, crf):
    from nlpbench_adapters.ner.flair.inference import create_sentence
    from nlpbench_adapters.ner.flair.learner import create_tagger
    from nlpbench_adapters.ner.flair.loss import compute_summed_loss

    examples = sorted(
        [*toy_corpus.generate_examples(6, 0), toy_corpus.annotate_tokens(["Karel"])],
        key=lambda pair: -len(pair[0]),
    )
    tagger = create_tagger(
        examples, Context(tmp_path), embeddings=[("word", "")], crf=crf, **FLAIR_SIZES
    ).eval()
    parameters = [*tagger.linear.parameters(), *(tagger.crf.parameters() if crf else ())]
    for parameter in parameters:
        parameter.data += 3 * torch.randn_like(parameter)
    tags = [tag for tokens, spans in examples for tag in encode_bioes(spans, len(tokens))]
    gold = torch.tensor(tagger.label_dictionary.get_idx_for_items(tags))
    sentences, reference_sentences = ([create_sentence(tokens) for tokens, _ in examples] for _ in range(2))
    expected, _ = tagger._calculate_loss(tagger.forward(*tagger._prepare_tensors(reference_sentences)), gold)
    assert_same_loss_and_gradients(compute_summed_loss(tagger, sentences, gold), expected, parameters)


def test_stanza_log_norm_matches_reference():
    crf = pytest.importorskip("stanza.models.common.crf").CRFLoss(9)
    from nlpbench_adapters.ner.stanza.learner import compute_log_norm

    torch.manual_seed(0)
    crf._transitions.data = 5 * torch.randn(9, 9)
    emissions = (20 * torch.randn(3, 7, 9)).requires_grad_()
    padding = torch.arange(7) >= torch.tensor([[7], [4], [1]])
    actual = compute_log_norm(crf, emissions, padding, None)
    expected = crf.crf_log_norm(emissions, padding, None)
    assert_same_loss_and_gradients(actual.sum(), expected.sum(), [emissions, crf._transitions])


@pytest.fixture(params=[False, True], ids=["fp32", "bf16"])
def tolerance(request, monkeypatch):
    """Simulate a CPU without or with bf16, and return the matching `assert_close` tolerances."""
    monkeypatch.setattr("nlpbench_adapters.training.torch_learner.has_precision", lambda *_: request.param)
    return {"atol": 0.02, "rtol": 0} if request.param else {}


def test_flair_encoder_output_matches_between_training_and_saved_model(flair, encoder, tmp_path, tolerance):
    from nlpbench_adapters.ner.flair.inference import create_sentence, load_tagger
    from nlpbench_adapters.ner.flair.learner import FlairLearner, create_tagger

    def compute_embeddings(tagger):
        [sentence] = tagger.eval().embeddings.embeddings[0].embed(create_sentence(["we", "saw", "Karel"]))
        return torch.stack([token.embedding for token in sentence])

    examples = toy_corpus.generate_examples(6, 0)
    tagger = create_tagger(
        examples, Context(tmp_path), embeddings=[("transformer", encoder)], crf=True, **FLAIR_SIZES
    )
    expected = compute_embeddings(tagger)
    FlairLearner(tagger, examples, [], file_name="tagger.pt").save_model(tmp_path)
    torch.testing.assert_close(compute_embeddings(tagger), expected, **tolerance)
    assert compute_embeddings(tagger).equal(expected) == (not tolerance)
    torch.testing.assert_close(compute_embeddings(load_tagger(str(tmp_path / "tagger.pt"), "cpu")), expected)


def test_flair_trains_on_encoder_with_bf16_output(flair, encoder, tmp_path, monkeypatch):
    from transformers import AutoTokenizer, ElectraConfig, ElectraModel

    from nlpbench_adapters.ner.flair.learner import FlairLearner, create_tagger

    monkeypatch.setattr("nlpbench_adapters.training.torch_learner.has_precision", lambda *_: True)
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    tokenizer.save_pretrained(tmp_path)
    sizes = {"embedding_size": 4, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    ElectraModel(ElectraConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(tmp_path)
    examples = [toy_corpus.annotate_tokens(["we", "saw", "Karel"])]
    tagger = create_tagger(
        examples, Context(tmp_path), embeddings=[("transformer", str(tmp_path))], crf=True, **FLAIR_SIZES
    )
    initial_weight = tagger.linear.weight.clone()
    FlairLearner(tagger, examples, [], file_name="tagger.pt").update_weights([0], 0.1)
    assert not tagger.linear.weight.equal(initial_weight)


def test_stanza_encoder_cache_encodes_each_sentence_once(encoder, tolerance):
    stanza_model = pytest.importorskip("stanza.models.ner.model")
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    from nlpbench_adapters.ner.stanza.encoder_cache import EncoderCache

    model = AutoModel.from_config(AutoConfig.from_pretrained(encoder, num_hidden_layers=4)).eval()
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    batch_sizes = []

    def compute_embeddings(*sentences):
        return stanza_model.extract_bert_embeddings(
            encoder, tokenizer, model, list(sentences), "cpu", keep_endpoints=False
        )

    short_sentence, long_sentence = ["Annabella"], ["we", "saw", "Karel"]
    expected = compute_embeddings(long_sentence, short_sentence)
    model.train().register_forward_hook(lambda _, inputs, outputs: batch_sizes.append(len(inputs[0])))
    with EncoderCache().patch_stanza():
        compute_embeddings(short_sentence)
        for _ in range(2):
            torch.testing.assert_close(
                compute_embeddings(long_sentence, short_sentence), expected, **tolerance
            )
    assert batch_sizes == [1, 1]


@pytest.mark.parametrize(("int8", "tolerance"), [(False, 1e-5), (True, 0.03)])
def test_lora_layers_match_merged_weights(monkeypatch, int8, tolerance):
    from nlpbench_adapters.ner.encoder.lora import LoraLayers

    if not has_any_instruction_set("avx512_vnni"):  # training does not use torch's int8 kernel on this CPU
        monkeypatch.setattr(torch, "_int_mm", lambda left, right: left.int() @ right.int())
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(64, 96), torch.nn.Linear(96, 32, bias=False))
    network[0].weight.data[:, 5] /= 100
    inputs, output_gradient = torch.randn(2, 9, 64), torch.randn(2, 9, 32)
    inputs[..., 5] *= 100  # an outlier dimension, as in a transformer
    inputs.requires_grad_()
    initial_outputs = network(inputs)
    lora_layers = LoraLayers(network, 4, int8)
    for parameter in lora_layers.get_parameters():
        parameter.data += 0.001 * torch.randn_like(parameter) if parameter.data.any() else 0.05
    with lora_layers.merge_temporarily():
        merged_network = deepcopy(network)
    assert {type(layer) for layer in merged_network} == {torch.nn.Linear}
    assert not torch.allclose(merged_network(inputs), initial_outputs, atol=0.1)
    assert {parameter for parameter in network.parameters() if parameter.requires_grad} == {
        *lora_layers.get_parameters()
    }
    results = [
        (outputs := model(inputs), *torch.autograd.grad(outputs, inputs, output_gradient))
        for model in (network, merged_network)
    ]
    for actual, expected in zip(*results, strict=True):
        assert (actual - expected).norm() < tolerance * expected.norm()
