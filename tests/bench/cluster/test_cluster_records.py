"""A cluster records and reuses a user's adapter as a local run does."""

from tests.support import PERFECT_PREDICT, build_conll_text


def test_facts_cover_every_document_and_reuse_is_verified(project, cluster):
    project.write("test.conll", build_conll_text(4100, "Test"))
    counting_predict = PERFECT_PREDICT.replace("    return", "    self.count += len(batch)\n    return")
    project.write_adapter(f"count = 0\ndef facts(self): return {{'documents': self.count}}{counting_predict}")
    first, second = (project.run(scheduler=cluster.address) for _ in range(2))
    assert first.records[0].system.facts == {"documents": 4100}
    assert (first.reused, second.reused) == ([], first.records)


def test_skip_on_a_worker_keeps_the_stored_measurement(project, cluster):
    project.run()
    published = (project.output_directory / "leaderboard.csv").read_text()
    project.write_adapter(f"packages = ['absent']{PERFECT_PREDICT}")
    assert project.measure_row(scheduler=cluster.address).status == "skipped"
    assert (project.output_directory / "leaderboard.csv").read_text() == published
