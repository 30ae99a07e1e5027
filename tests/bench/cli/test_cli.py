"""The output and the exit status of the commands, run as subprocesses."""

import csv
import json
import shutil

from tests.support import run_cli

REQUIRED_COLUMNS = {
    "system",
    "corpus",
    "split",
    "device",
    "threads",
    "batch_size",
    "status",
    "metric",
    "score",
}
REQUIRED_COLUMNS |= {"latency_ms", "batched_ms", "peak_ram_bytes", "peak_gpu_bytes"}


def test_init_writes_runnable_suite_and_rejects_existing_files(tmp_path):
    assert run_cli("init", cwd=tmp_path).returncode == 0
    result = run_cli("run", "--runs", 1, "--json", cwd=tmp_path)
    rows = json.loads(result.stdout)
    assert [(row["system"], row["status"]) for row in rows] == [("crf", "ok"), ("mine", "ok")]
    assert all(row["score"] > 30 and row.keys() >= REQUIRED_COLUMNS for row in rows)
    with (tmp_path / "results/nlpbench/leaderboard.csv").open(encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    assert list(table[0]) == list(rows[0])
    assert float(table[0]["score"]) == rows[0]["score"]

    (tmp_path / "tagger.py").write_text("# mine")
    assert run_cli("init", cwd=tmp_path).returncode == 2
    assert (tmp_path / "tagger.py").read_text() == "# mine"


def test_run_defaults_to_demo_and_prints_corpus_notes(tmp_path):
    result = run_cli("run", "--runs", 1, "--only", "crf", "--only", "sample-news", cwd=tmp_path)
    assert result.returncode == 0
    for text in (result.stdout, (tmp_path / "results/demo/leaderboard.md").read_text(encoding="utf-8")):
        assert text.partition("across corpora")[0].count("for trying the tool") == 3
        assert "model-labelled" in text


def test_report_regenerates_leaderboard_from_records_only(project, tmp_path_factory):
    project.run()
    copy_directory = tmp_path_factory.mktemp("copy")
    shutil.copytree(project.output_directory / "records", copy_directory / "records")
    assert run_cli("report", copy_directory, cwd=copy_directory).returncode == 0
    for name in ("leaderboard.md", "leaderboard.csv"):
        assert (copy_directory / name).read_bytes() == (project.output_directory / name).read_bytes()


def test_run_escapes_system_names_in_reports(project):
    names = ["<script>", "=1+1", "a|b", "[bold]x[/y]", "../up", "[link](x)"]
    project.write_suite(
        "\n".join(f'[systems."{name}"]\nadapter = "mine.py:Tagger"\ncorpora = ["tiny"]' for name in names)
    )
    result = run_cli("run", "--out", "out")
    assert all(name in result.stdout for name in names)
    markdown = (project.output_directory / "leaderboard.md").read_text(encoding="utf-8")
    assert all(text in markdown for text in ("&lt;script&gt;", "a\\|b", "[link\\](x)"))
    assert "\n'=1+1," in (project.output_directory / "leaderboard.csv").read_text(encoding="utf-8")
    assert len(list(project.output_directory.glob("records/*.json"))) == 7


def test_cli_exits_1_on_failed_cell_and_2_on_input_error(project):
    project.write_adapter("def predict(self, batch):\n    raise ValueError")
    assert run_cli("run").returncode == 1
    project.write("nlpbench.toml", '[systems.crf]\nadapter = "crf"\ncorpora = ["conll2003"]')
    for arguments in (
        ["run"],
        ["run", "missing.toml"],
        ["score", "ner", "missing.conll"],
        ["run", "--device", "cuda"],
    ):
        result = run_cli(*arguments)
        assert result.returncode == 2
        assert "Error: " in result.stderr
        assert "Traceback" not in result.stderr


def test_score_prints_a_table_by_label(write):
    result = run_cli("score", "ner", write("both.txt", "Ann B-PER B-PER\nin O O\nBrno B-LOC O\n"))
    rows = [line.split() for line in result.stdout.splitlines()]
    assert ["types", "100.00", "50.00", "66.67", "–"] in rows
    assert ["LOC", "0.00", "0.00", "0.00", "0", "0", "1"] in rows


def test_systems_describes_every_option():
    adapters = json.loads(run_cli("systems", "--json").stdout)
    assert {"spacy", "crf", "first", "random"} <= {adapter["name"] for adapter in adapters}
    assert all(option["meaning"] for adapter in adapters for option in adapter["options"])
    assert "full_stop" in run_cli("systems").stdout


def test_corpora_lists_describes_and_prints_download_instructions():
    listing = {item["name"]: item for item in json.loads(run_cli("corpora", "--json").stdout)}
    assert (listing["sample-cs"]["splits"], listing["cnec1.1"]["splits"]) == (["train", "dev", "test"], [])
    description = json.loads(run_cli("corpora", "describe", "sample-en", "--json").stdout)
    assert description["splits"]["test"]["documents"] == 70
    assert "nested entities" in run_cli("corpora", "describe", "sample-cs").stdout
    assert "hdl.handle.net" in run_cli("corpora", "fetch", "cnec1.1").stderr
