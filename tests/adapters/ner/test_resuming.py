import pytest

from nlpbench_adapters.ner.encoder.nested import NestedTagger
from nlpbench_adapters.ner.flair.tagger import FlairTagger
from nlpbench_adapters.ner.spacy.tagger import SpacyTagger
from nlpbench_adapters.ner.stanza.tagger import StanzaTagger
from nlpbench_adapters.protocol import Context
from tests.adapters import toy_corpus

SHORT_SCHEDULE = {"steps": 20, "train_batch_size": 2}


def create_weights_reader(key):
    def read_weights(path):
        state = pytest.importorskip("torch").load(path / "tagger.pt", weights_only=False)[key]
        return {name: tensor.tolist() for name, tensor in state.items()}

    return read_weights


# Keyed by the package that the case needs. Each value is (create_tagger, read_weights).
CASES = {
    "spacy": (
        lambda _: SpacyTagger(width=32, depth=1, **SHORT_SCHEDULE),
        lambda path: (path / "ner/model").read_bytes(),
    ),
    "flair": (lambda _: FlairTagger(hidden_size=8, **SHORT_SCHEDULE), create_weights_reader("state_dict")),
    "stanza": (lambda _: StanzaTagger(hidden_size=8, **SHORT_SCHEDULE), create_weights_reader("model")),
    "torch": (
        lambda encoder: NestedTagger(encoder=encoder, rank=2, batch_tokens=30, **SHORT_SCHEDULE),
        lambda path: (path / "model.safetensors").read_bytes(),
    ),
    "transformers": (
        lambda encoder: NestedTagger(encoder=encoder, **SHORT_SCHEDULE),
        lambda path: (path / "model.safetensors").read_bytes(),
    ),
}


@pytest.mark.parametrize("framework", CASES)
def test_resumed_training_reproduces_weights_that_depend_on_seed(request, tmp_path, encoder, framework):
    if framework == "flair":
        request.getfixturevalue("flair")
    pytest.importorskip(framework)
    create_tagger, read_weights = CASES[framework]
    steps = []

    def train_model(directory_name, interrupt_step=None, seed=0):
        def record_progress(step, total):
            steps.append(step)
            if step == interrupt_step:
                raise KeyboardInterrupt

        create_tagger(encoder).train(
            toy_corpus.generate_examples(10, 0),
            [],
            Context(tmp_path / directory_name, seed=seed, progress=record_progress),
        )
        return read_weights(tmp_path / directory_name / "model")

    uninterrupted_weights = train_model("a")
    with pytest.raises(KeyboardInterrupt):
        train_model("b", interrupt_step=11)
    steps.clear()
    assert train_model("b") == uninterrupted_weights
    assert steps == list(range(11, 21))
    assert train_model("c", seed=1) != uninterrupted_weights
