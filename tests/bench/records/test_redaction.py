"""Published results contain no secret, absolute path or corpus text."""

from pathlib import Path

import pytest

from nlpbench.records.redaction import mask_values, redact_value
from tests.support import PERFECT_PREDICT, run_cli

SUITE_DIRECTORY = Path("/srv/suite")
ANY_OPTIONS_ADAPTER = f"def __init__(self, **options): self.options = options{PERFECT_PREDICT}"


@pytest.mark.parametrize(
    "options",
    [
        {"address": "https://ann:private@example.org/a?key=private"},
        {"model": "file:///srv/private/x"},
        {"jars": "a.jar:/srv/private/b.jar"},
        {"/srv/private/x": 1},
        {"model": "C:\\private\\x"},
    ],
)
def test_redact_value_removes_paths_and_url_credentials(options):
    assert "private" not in str(redact_value(options, SUITE_DIRECTORY))


def test_redact_value_keeps_names_and_addresses():
    options = {"sort_key": "len", "model": "org/name", "address": "https://example.org/a/b/c"}
    assert redact_value(options, SUITE_DIRECTORY) == options


def test_mask_values_keeps_numbers_and_public_names_only():
    values = {
        "password": 4711,
        "authorization": 4711,
        "max_token": 5,
        "sizes": [1, 2],
        "flag": True,
        "model": "a",
        "name": "b",
    }
    values |= {"weights": {"sk-key": 1}, "tokenizer": {"src_lang": "cs", "token": "c"}}
    masked = {
        "password": "…",
        "authorization": "…",
        "name": "…",
        "weights": "…",
        "tokenizer": {"src_lang": "cs", "token": "…"},
    }
    assert mask_values(values, ["model", "tokenizer.src_lang"]) == values | masked


def test_string_options_and_facts_of_user_adapter_are_masked_unless_published(project):
    facts = {"url": "SECRET", "release": "v2", "size": 3, "embeddings": "glove"}
    project.write_adapter(f"def facts(self): return {facts}\n{ANY_OPTIONS_ADAPTER}")
    project.write_suite("""
        publish_options = ["model", "release"]
        [systems.mine.options]
        model = "small"
        threshold = 0.5
        api_key = "SECRET"
        api_keys = { openai = "SECRET" }
        credentials = { login = "me", pass = "SECRET" }
        dsn = "host=db password=SECRET"
        command = "tagger --api-key SECRET"
        headers = ["Authorization: Bearer SECRET"]
    """)
    (record,) = project.run().records
    assert "SECRET" not in project.read_published_text()
    assert {name: value for name, value in record.system.options.items() if value != "…"} == {
        "model": "small",
        "threshold": 0.5,
    }
    assert record.system.facts == facts | {"url": "…"}


def test_built_in_adapter_publishes_only_its_declared_options(project):
    project.write_adapter(PERFECT_PREDICT)
    project.write_suite("""
        [systems.it]
        adapter = "pretrained"
        corpora = ["sumeczech"]
        options = { model = "owner/name", tokenizer = { src_lang = "cs_CZ", token = "SECRET" } }
    """)
    record = project.run().records[1]
    assert record.system.options == {"model": "owner/name", "tokenizer": {"src_lang": "cs_CZ", "token": "…"}}
    assert "SECRET" not in project.read_published_text()


def test_skip_reason_omits_masked_options(project):
    project.write_adapter(PERFECT_PREDICT, "other")
    project.write_adapter(
        f"def unavailable(self, device): return 'cannot reach ' + self.options['dsn']\n{ANY_OPTIONS_ADAPTER}"
    )
    project.write_suite('options = { dsn = "host=db password=SECRET" }', others=["other"])
    assert project.measure_row().reason == "cannot reach …"
    assert "SECRET" not in project.read_published_text()


@pytest.mark.parametrize(
    ("statement", "error_type", "private_text"),
    [
        ("raise RuntimeError('401 for Bearer ' + os.environ['SERVICE_KEY'])", "RuntimeError", "sk-SECRET"),
        ("raise RuntimeError(json.dumps(' '.join(batch[0])))", "RuntimeError", "rakovinu"),
        ("raise ValueError(' '.join(batch[0]).encode())", "ValueError", "rakovinu"),
        # The exception comes from a built-in function that nlpbench's code calls.
        ("return [map(int, tokens[2:]) for tokens in batch]", "ValueError", "rakovinu"),
    ],
)
def test_foreign_exception_message_reaches_only_the_terminal_and_the_log(
    project, monkeypatch, statement, error_type, private_text
):
    monkeypatch.setenv("SERVICE_KEY", "sk-SECRET")
    project.write("test.conll", "Žofie\tB-PER\nmá\tO\nrakovinu\tO\nštítné\tO\nžlázy\tO\n")
    project.write_adapter(f"def predict(self, batch): {statement}")
    result = run_cli("run", "--out", "out")
    assert private_text in result.stderr
    assert private_text not in project.read_published_text() + result.stdout
    assert (
        f"failed in predict with {error_type}," in (project.output_directory / "leaderboard.csv").read_text()
    )


def test_unpublished_option_is_masked_in_every_file(project):
    project.write_adapter(f"def facts(self): return {{'Test0 quietly left': 1}}\n{ANY_OPTIONS_ADAPTER}")
    project.write_suite('options = { key = "SECRET" }\npublish_options = ["key"]')
    project.run()
    project.run(runs=2)
    assert ("SECRET" in project.read_published_text(), "quietly" in project.read_published_text()) == (
        True,
        False,
    )
    project.write_suite('options = { key = "SECRET" }')
    assert project.measure_row().score == 100
    assert "SECRET" not in project.read_published_text()


def test_unpublished_tagger_option_is_masked_in_summarizer_records(project):
    project.write_adapter(ANY_OPTIONS_ADAPTER)
    summarizer = '[systems.density]\nadapter = "entity-density"\ncorpora = ["sample-news"]\ntagger = "mine"'
    project.write_suite(f'options = {{ key = "SECRET" }}\npublish_options = ["key"]\n{summarizer}')
    assert project.run(only=["density"]).records[0].tagger.system.options == {"key": "SECRET"}
    project.write_suite(f'options = {{ key = "SECRET" }}\n{summarizer}')
    assert project.run(only=["density"]).exit_status == 0
    assert "SECRET" not in project.read_published_text()
