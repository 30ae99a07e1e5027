import pytest

from tests.support import Repository

pytest.register_assert_rewrite("tests.bench.gate.helpers")


@pytest.fixture
def repository(project):
    project.write(".gitignore", "*.log\n*.bin\n")
    return Repository(project)
