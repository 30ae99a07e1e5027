"""pip installs transformers 4 beside Flair, so the adapters must work with it too."""

import subprocess
import sys

import pytest
from uv import find_uv_bin

from nlpbench_adapters.ner.flair.tagger import FlairTagger
from nlpbench_adapters.protocol import Context
from tests.adapters import toy_corpus
from tests.adapters.ner.test_contract import format_inline_table

REQUIREMENTS = ["transformers==4.57.6", "huggingface-hub==0.36.2", "tokenizers==0.22.2"]


@pytest.fixture(scope="module")
def transformers_4_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("transformers-4")
    command = [
        find_uv_bin(),
        "pip",
        "install",
        "--no-deps",
        "--python",
        sys.executable,
        "--target",
        directory,
    ]
    subprocess.run([*command, *REQUIREMENTS], cwd=directory, check=True)
    return directory


def test_flair_trains_with_transformers_4_and_loads_a_model_from_transformers_5(
    flair, project, encoder, transformers_4_directory, monkeypatch
):
    options = {
        "embeddings": ["word", f"transformer:{encoder}"],
        "hidden_size": 16,
        "learning_rate": 0.02,
        "steps": 80,
    }
    FlairTagger(**options).train(toy_corpus.generate_examples(400, 0), [], Context(project.directory))
    project.write("train.conll", toy_corpus.format_conll(toy_corpus.generate_examples(400, 0)))
    project.write("dev.conll", toy_corpus.format_conll(toy_corpus.generate_examples(4, 1)))
    project.write("test.conll", toy_corpus.format_conll(toy_corpus.generate_examples(20, 2)))
    table = 'adapter = "flair"\ncorpora = ["tiny"]\nthreads = 1\noptions = '
    systems = {"trained": options, "loaded": {"model": "model/tagger.pt"}}
    project.write_suite(
        "\n".join(
            f"[systems.{name}]\n{table}{format_inline_table(values)}" for name, values in systems.items()
        )
    )
    monkeypatch.setenv("PYTHONPATH", str(transformers_4_directory))
    result = project.run(only=["trained", "loaded"])
    assert [(row.reason, row.score) for row in result.rows] == [(None, 100)] * 2
    for record in result.records:
        assert record.dependencies.packages["transformers"] == "4.57.6"
