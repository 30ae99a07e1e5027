"""Loading of pretrained models and vectors, tested with tiny files in the real formats."""

import hashlib
import json
import shutil
from functools import partial

import pytest

from nlpbench import InputError
from nlpbench_adapters.ner.corenlp.jvm import resolve_class_path
from nlpbench_adapters.ner.flair.tagger import FlairTagger
from nlpbench_adapters.ner.nametag import NameTagger
from nlpbench_adapters.ner.spacy.tagger import SpacyTagger
from nlpbench_adapters.ner.stanza.tagger import StanzaTagger
from nlpbench_adapters.protocol import Context
from nlpbench_corpora.util.directories import get_cache_directory
from tests.adapters import toy_corpus

SMALL_OPTIONS = {"steps": 200, "train_batch_size": 8, "learning_rate": 0.01, "hidden_size": 32}
BATCH = [["we", "saw", "Karel", "today"], ["then", "left", "for", "Praha", "."]]
EXPECTED = [[(2, 3, "PER")], [(3, 4, "O")]]


def run_system(project, adapter, corpus="tiny", **options):
    entries = "\n".join(f"options.{name} = {json.dumps(str(value))}" for name, value in options.items())
    project.write("test.conll", toy_corpus.format_conll(zip(BATCH, EXPECTED, strict=True)))
    project.write_suite(
        f'[systems.it]\nadapter = "{adapter}"\ncorpora = ["{corpus}"]\nthreads = 1\n{entries}'
    )
    return project.run(only=["it"]).rows[0]


def load_and_predict(adapter, directory):
    adapter.load(Context(directory))
    return adapter.predict(BATCH)


def test_flair_loads_model_without_crf_after_language_model_is_deleted(flair, tmp_path):
    characters = flair.data.Dictionary()
    for character in "\n abcdefghijklmnopqrstuvwxyz":
        characters.add_item(character)
    flair.models.LanguageModel(characters, True, 16, 1, 8).save(tmp_path / "lm.pt")
    adapter = FlairTagger(embeddings=["word", f"flair:{tmp_path / 'lm.pt'}"], crf=False, **SMALL_OPTIONS)
    adapter.train(toy_corpus.generate_examples(200, 0), [], Context(tmp_path))
    (tmp_path / "lm.pt").unlink()
    assert load_and_predict(FlairTagger(model=str(tmp_path / "model/tagger.pt")), tmp_path) == EXPECTED


def test_flair_learns_all_labels_and_keeps_no_state_from_import_or_predict(flair, tmp_path, monkeypatch):
    from nlpbench_adapters.ner.flair import inference

    monkeypatch.setattr(flair, "device", "meta")  # simulates the GPU that Flair selects on import
    train = [([f"w{index}"] * 2, [(0, 1, f"L{index}")]) for index in range(30)]
    adapter = FlairTagger(embeddings=["word"], **SMALL_OPTIONS | {"steps": 2})
    adapter.train(train, [], Context(tmp_path))
    monkeypatch.setattr(flair, "device", "meta")
    adapter.load(Context(tmp_path))
    assert {f"S-L{index}" for index in range(30)} <= set(adapter._tagger.label_dictionary.get_items())

    sentences = []
    create_sentence = inference.create_sentence

    def create_and_record_sentence(tokens):
        sentences.append(create_sentence(tokens))
        return sentences[-1]

    monkeypatch.setattr(inference, "create_sentence", create_and_record_sentence)
    assert adapter.predict(BATCH) == adapter.predict(BATCH)
    assert len(set(map(id, sentences))) == 2 * len(BATCH)
    assert not any(len(token.embedding) for sentence in sentences for token in sentence)


def test_flair_skips_named_vectors_with_instructions(flair, project):
    project.write_suite(
        '[systems.it]\nadapter = "flair"\ncorpora = ["tiny"]\noptions.embeddings = ["word:glove"]'
    )
    (row,) = project.run(only=["it"]).rows
    assert row.status == "skipped"
    assert 'requirements = ["flair[word-embeddings]"]' in row.reason
    with pytest.raises(ValueError, match=r"names cc\.cs\.300\.vec, but there is no such file"):
        FlairTagger(embeddings=["word:cc.cs.300.vec"])


@pytest.mark.parametrize("framework", ["flair", "stanza"])
def test_frozen_encoder_stored_in_bf16_runs_in_fp32(flair, encoder, tmp_path, framework):
    import torch
    from transformers import AutoModel

    directory = str(shutil.copytree(encoder, tmp_path / "encoder"))
    AutoModel.from_pretrained(encoder).bfloat16().save_pretrained(directory)
    if framework == "flair":
        adapter = FlairTagger(embeddings=[f"transformer:{directory}"], hidden_size=8, steps=1)
    else:
        adapter = StanzaTagger(transformer=directory, hidden_size=8, steps=1)
    adapter.train(toy_corpus.generate_examples(9, 0), [], Context(tmp_path))
    assert len(load_and_predict(adapter, tmp_path)) == len(BATCH)
    model = adapter._tagger if framework == "flair" else adapter._trainers[0].model.bert_model
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}


def test_spacy_trains_on_gold_tokens(tmp_path, monkeypatch):
    spacy = pytest.importorskip("spacy")
    training_examples = []
    monkeypatch.setattr(
        spacy.Language, "update", lambda _, examples, **__: training_examples.extend(examples)
    )
    tokens = ["don't", "U.S.-based", "(a)"]
    SpacyTagger(steps=1).train([(tokens, [(1, 2, "X")])], [], Context(tmp_path, language="en"))
    assert (
        [token.text for token in training_examples[0].predicted]
        == [token.text for token in training_examples[0].reference]
        == tokens
    )


def test_flair_ignores_adjacent_sentences_as_context(flair):
    from nlpbench_adapters.ner.flair.inference import Sentence, create_sentence

    sentences = list(map(create_sentence, BATCH))
    Sentence.set_context_for_sentences(sentences)  # as predict does
    assert (sentences[0].next_sentence(), sentences[1].previous_sentence()) == (None, None)


def test_stanza_loads_by_path_and_by_name(project, tmp_path, vectors, monkeypatch):
    stanza = pytest.importorskip("stanza")
    from stanza.models.common.char_model import CharacterLanguageModel
    from stanza.models.common.vocab import CharVocab

    charlm_config = {
        "char_emb_dim": 8,
        "char_hidden_dim": 8,
        "char_num_layers": 1,
        "char_dropout": 0,
        "char_rec_dropout": 0,
    }
    home = tmp_path / "stanza/en"
    files = {
        kind: home / kind / "toy.pt"
        for kind in ("forward_charlm", "backward_charlm", "pretrain", "ner", "tokenize")
    }
    charlms = {kind: str(path) for kind, path in files.items() if "charlm" in kind}
    for kind, path in charlms.items():
        vocabulary = {"char": CharVocab([list("\n abcdefghijklmnopqrstuvwxyz")])}
        CharacterLanguageModel(charlm_config, vocabulary, is_forward_lm="forward" in kind).save(path)
    StanzaTagger(vectors=vectors, **charlms, **SMALL_OPTIONS).train(
        toy_corpus.generate_examples(200, 0), [], Context(tmp_path)
    )
    model, pretrain = str(tmp_path / "model/tagger.pt"), str(tmp_path / "vectors.pt")
    assert load_and_predict(StanzaTagger(model=model, vectors=pretrain, **charlms), tmp_path) == EXPECTED
    with pytest.raises(ValueError, match="trained with word vectors"):
        load_and_predict(StanzaTagger(model=model, **charlms), tmp_path)

    for kind, source in {"ner": model, "pretrain": pretrain, "tokenize": vectors}.items():
        files[kind].parent.mkdir()
        shutil.copy(source, files[kind])
    english_resources = {
        kind: {"toy": {"md5": hashlib.md5(path.read_bytes()).hexdigest()}} for kind, path in files.items()
    }
    english_resources["ner"]["toy"]["dependencies"] = [
        {"model": kind, "package": "toy"} for kind in ("pretrain", *charlms)
    ]
    english_resources["packages"] = {"default": {"tokenize": "toy", "ner": "toy"}}
    # All files exist. The URL is a loopback address, so that an unexpected download fails.
    project.write(
        "stanza/resources.json", json.dumps({"en": english_resources, "url": "http://127.0.0.1:9/{filename}"})
    )
    monkeypatch.setenv("STANZA_RESOURCES_DIR", str(home.parent))
    row = run_system(project, "stanza", model="en:toy")
    assert (row.reason, row.score) == (None, 100)

    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("Stanza accessed the network"))
    monkeypatch.setattr("stanza.Pipeline", partial(stanza.Pipeline, dir=str(home.parent)))
    assert load_and_predict(StanzaTagger(model="en:toy"), tmp_path) == EXPECTED
    # Simulate Stanza's fallback to the CPU, with only a warning, when it finds no GPU.
    monkeypatch.setattr(
        "stanza.Pipeline",
        lambda *arguments, create_pipeline=stanza.Pipeline, **options: create_pipeline(
            *arguments, **options | {"device": "cpu"}
        ),
    )
    with pytest.raises(RuntimeError, match="asked to run on cuda, but is on cpu"):
        StanzaTagger(model="en:toy").load(Context(tmp_path, device="cuda"))


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_corenlp_uses_corenlp_home_loads_io_model_and_reports_heap_exhaustion(project, monkeypatch):
    pytest.importorskip("jpype")
    (project.directory / "home").mkdir()
    for jar in resolve_class_path():
        shutil.copy(jar, project.directory / "home")
    monkeypatch.setenv("CORENLP_HOME", str(project.directory / "home"))
    # CoreNLP's default tag scheme has no prefixes, so the entity label O would equal the outside tag.
    project.write(
        "train.conll", toy_corpus.format_conll(toy_corpus.generate_examples(200, 0)).replace("-O\n", "-LOC\n")
    )
    system = '[systems.it]\nadapter = "corenlp"\ncorpora = ["tiny"]'
    system += '\noptions.properties.entitySubclassification = "noprefix"'
    project.write("dev.conll", "Karel\tB-PER\n")
    project.write("test.conll", "we\tO\nsaw\tO\nKarel\tB-PER\n")
    project.write_suite(f"{system}\noptions.steps = 30")
    assert project.run(only=["it"]).rows[0].score == 100
    (model,) = get_cache_directory().glob("models/*/files/model.ser.gz")
    project.write_suite(f'[systems.it]\nadapter = "corenlp"\ncorpora = ["tiny"]\noptions.model = "{model}"')
    assert project.run(only=["it"]).rows[0].score == 100

    project.write("train.conll", "".join(f"word{index}\tB-T{index % 40}\n\n" for index in range(3000)))
    project.write_suite(f"{system}\noptions.train_heap_mb = 48")
    reason = project.run(only=["it"]).rows[0].reason
    assert "ran out of memory in train" in reason
    assert reason.count("OutOfMemoryError") == 1


def test_nametag_matches_reference_score(project, shared):
    pytest.importorskip("ufal.nametag")
    model = shared / "models/nametag-cnec2.0-small.ner"
    assert run_system(project, "nametag", "cnec2.0", model=model).score == pytest.approx(69.20, abs=0.005)
    adapter = NameTagger(str(model))
    adapter.load(Context(project.directory))
    tokens = [*toy_corpus.IRREGULAR_TOKENS, *["a"] * 600, "řekl", "Václav", "Havel", "."]
    assert (606, 608, "P") in adapter.predict([tokens])[0]


def test_nametag_rejects_missing_or_invalid_model(project):
    pytest.importorskip("ufal.nametag")
    with pytest.raises(InputError, match="missing a required argument: 'model'"):
        run_system(project, "nametag")
    assert "not a NameTag 1 model" in run_system(project, "nametag", model="dev.conll").reason
