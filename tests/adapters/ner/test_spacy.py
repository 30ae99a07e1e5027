import pytest

from nlpbench_adapters.ner.spacy.tagger import SpacyTagger
from nlpbench_adapters.protocol import Context

spacy = pytest.importorskip("spacy")

SYSTEM = '[systems.spacy]\nadapter = "spacy"\ncorpora = ["tiny"]\n'


def test_spacy_loads_pipeline_by_path_with_label_map_and_without_torch(project):
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "GPE", "pattern": "Brno"}])
    nlp.to_disk(project.directory / "pipeline")
    project.write_suite(SYSTEM + 'options = { model = "pipeline" }\nlabel_map = { GPE = "LOC" }')
    result = project.run(only=["spacy"])
    assert (result.rows[0].precision, result.rows[0].recall) == (100, 50)
    assert result.records[0].training == []
    assert result.records[0].dependencies.frameworks == ["spacy"]


def test_spacy_skips_pipeline_that_is_not_installed(project):
    project.write_suite(SYSTEM + 'options = { model = "xx_no_such_pipeline" }')
    (row,) = project.run(only=["spacy"]).rows
    assert row.status == "skipped"
    assert "xx_no_such_pipeline" in row.reason


def test_spacy_excludes_components_for_other_tasks(tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("tagger").add_label("X")
    nlp.add_pipe("ner").add_label("PER")
    nlp.initialize()
    nlp.to_disk(tmp_path)
    adapter = SpacyTagger(model=str(tmp_path))
    adapter.load(Context(tmp_path))
    assert adapter._pipeline._nlp.component_names == ["ner"]


def test_spacy_loads_pipeline_by_package_name(project, monkeypatch):
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "LOC", "pattern": "Brno"}])
    project.write("site/en_toy/__init__.py", "")
    nlp.to_disk(project.directory / "site/en_toy/en_toy-1.0")
    monkeypatch.setenv("PYTHONPATH", "site")
    project.write_suite(SYSTEM + 'options = { model = "en_toy" }')
    assert project.run(only=["spacy"]).rows[0].recall == 50
