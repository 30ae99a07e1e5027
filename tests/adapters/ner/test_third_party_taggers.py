"""Models that nlpbench did not train: their label sets, components and plug-ins."""

import json

import numpy as np
import pytest

from nlpbench_adapters.ner.encoder.flat import TransformersTagger
from nlpbench_adapters.ner.flair.tagger import FlairTagger
from nlpbench_adapters.ner.spacy.tagger import SpacyTagger
from nlpbench_adapters.protocol import Context
from nlpbench_corpora.tags import decode_tags

TWO_PEOPLE = [(0, 3, "PER"), (3, 4, "PER")]


def decode_labels(directory, labels):
    """Return the spans of a model that predicts each of `labels` in turn."""
    names = list(dict.fromkeys(labels))
    (directory / "config.json").write_text(json.dumps({"id2label": dict(enumerate(names))}))
    scores = np.eye(len(names))[[names.index(label) for label in labels]]
    return TransformersTagger(model=str(directory))._load_decoder(directory)(scores, [len(labels)])[0]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("PER-B PER-I PER-I PER-B O", TWO_PEOPLE),
        ("B_PER I_PER I_PER B_PER O", TWO_PEOPLE),
        ("PER_B PER_M PER_E PER_S O", TWO_PEOPLE),
        ("B-PER M-PER E-PER S-PER O", TWO_PEOPLE),
        ("b-PER i-PER l-PER u-PER o", TWO_PEOPLE),
        ("BPER IPER IPER BPER 0", TWO_PEOPLE),
        ("B-PER I-PER I-PER B-PER O X [PAD] <s>", TWO_PEOPLE),
        ("B I O B", [(0, 2, "ENTITY"), (3, 4, "ENTITY")]),
        ("B-I I-I B-O O", [(0, 2, "I"), (2, 3, "O")]),
        ("B-PER I-PER MISC MISC O", [(0, 2, "PER"), (2, 4, "MISC")]),
        ("PER PER E_MAIL O art-film", [(0, 2, "PER"), (2, 3, "E_MAIL"), (4, 5, "art-film")]),
        (
            "LAST_NAME FIRST_NAME MIDDLE_NAME O",
            [(0, 1, "LAST_NAME"), (1, 2, "FIRST_NAME"), (2, 3, "MIDDLE_NAME")],
        ),
        ("END_DATE UNIT_PRICE NAME O", [(0, 1, "END_DATE"), (1, 2, "UNIT_PRICE"), (2, 3, "NAME")]),
        ("BEGIN_DATE END_DATE O", [(0, 1, "BEGIN_DATE"), (1, 2, "END_DATE")]),
        ("B-NAME_LAST I-NAME_LAST B-NAME_MIDDLE O", [(0, 2, "NAME_LAST"), (2, 3, "NAME_MIDDLE")]),
        ("BEGIN_PER INSIDE_PER LAST_PER UNIT_PER O", TWO_PEOPLE),
        ("B-PER I-PER I-PER B-PER O-O", TWO_PEOPLE),
        ("P P I O", [(0, 2, "P"), (2, 3, "I")]),
    ],
)
def test_label_conventions_decode_to_the_same_spans(tmp_path, labels, expected):
    assert decode_labels(tmp_path, labels.split()) == expected


@pytest.mark.parametrize(
    "labels",
    ["O PER-1 PER-2", "O B-PER I-PER C-PER", "O LABEL_1 LABEL_2", "0 1 2", "O B-PER I-PER LOC-B LOC-I"],
)
def test_transformers_rejects_ambiguous_label_sets(tmp_path, labels):
    with pytest.raises(ValueError, match="cannot be read as entity tags"):
        decode_labels(tmp_path, labels.split())


def test_decode_tags_reads_bmes():
    assert decode_tags(["B-PER", "M-PER", "E-PER", "S-PER"]) == TWO_PEOPLE


@pytest.mark.parametrize("config", [{}, {"spans_key": "names"}, {"annotate_ents": True}])
def test_spacy_returns_span_ruler_spans_once(tmp_path, config):
    nlp = pytest.importorskip("spacy").blank("en")
    nlp.add_pipe("span_ruler", config=config).add_patterns([{"label": "LOC", "pattern": "Brno"}])
    nlp.to_disk(tmp_path)
    adapter = SpacyTagger(model=str(tmp_path))
    adapter.load(Context(tmp_path))
    assert adapter.predict([["in", "Brno"]]) == [[(1, 2, "LOC")]]


PLUGIN = """
import torch
from spacy.language import Language
from spacy.tokens import Span

@Language.component("last_token")
def tag_last_token(doc):
    doc.spans["names"] = [Span(doc, len(doc) - int(torch.ones(1)), len(doc), "LOC")]
    return doc
"""


@pytest.mark.parametrize(("is_used", "frameworks"), [(False, {"spacy"}), (True, {"spacy", "torch"})])
def test_spacy_plugin_imports_torch_only_if_used(project, monkeypatch, is_used, frameworks):
    nlp = pytest.importorskip("spacy").blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "LOC", "pattern": "Brno"}])
    nlp.to_disk(project.directory / "pipeline")
    if is_used:
        config = nlp.config.copy()
        config["nlp"]["pipeline"] = ["last_token"]
        config["components"] = {"last_token": {"factory": "last_token"}}
        config.to_disk(project.directory / "pipeline/config.cfg")
    project.write("site/plugin.py", PLUGIN)
    project.write("site/plugin-1.dist-info/METADATA", "Name: plugin\nVersion: 1\n")
    project.write(
        "site/plugin-1.dist-info/entry_points.txt", "[spacy_factories]\nlast_token = plugin:tag_last_token"
    )
    monkeypatch.setenv("PYTHONPATH", "site")
    project.write_suite('[systems.it]\nadapter = "spacy"\ncorpora = ["tiny"]\noptions.model = "pipeline"')
    result = project.run(only=["it"])
    assert result.rows[0].recall == 50, result.rows[0].reason
    assert {"spacy", "torch"} & set(result.records[0].dependencies.frameworks) == frameworks


def create_flair_parts(flair, labels):
    dictionary = flair.data.Dictionary(add_unk=False)
    for label in labels:
        dictionary.add_item(label)
    vocabulary = flair.data.Dictionary()
    for word in labels:
        vocabulary.add_item(word)
    return flair.embeddings.OneHotEmbeddings(vocabulary, embedding_length=len(labels)), dictionary


def test_flair_rejects_span_classifier(flair, tmp_path):
    flair.models.SpanClassifier(*create_flair_parts(flair, ["PER"])).save(tmp_path / "model.pt")
    with pytest.raises(ValueError, match="SpanClassifier, which does not find entities"):
        FlairTagger(model=str(tmp_path / "model.pt")).load(Context(tmp_path))


@pytest.mark.parametrize("labels", ["PER-B PER-I PER-I PER-B O", "B-PER M-PER E-PER S-PER O"])
def test_flair_label_conventions_decode_to_spans(flair, tmp_path, labels):
    import torch

    names = list(dict.fromkeys(labels.split()))
    embeddings, dictionary = create_flair_parts(flair, names)
    tagger = flair.models.SequenceTagger(
        embeddings, dictionary, "ner", use_rnn=False, use_crf=False, reproject_embeddings=False
    )
    embeddings.embedding_layer.weight.data[1:] = torch.eye(len(names))  # each word predicts its own text
    tagger.linear.weight.data = 10 * torch.eye(len(names))
    tagger.save(tmp_path / "model.pt")
    adapter = FlairTagger(model=str(tmp_path / "model.pt"))
    adapter.load(Context(tmp_path))
    assert adapter.predict([labels.split()]) == [TWO_PEOPLE]
