"""The cores, memory and Java runtime that nlpbench detects on a machine."""

import pytest

from nlpbench.host import machine


@pytest.mark.parametrize(
    ("files", "expected_count"),
    [
        (
            {
                "proc/self/cgroup": "0::/a/b",
                "sys/fs/cgroup/a/b/cpu.max": "max 100000",
                "sys/fs/cgroup/a/cpu.max": "200000 100000",
            },
            2,
        ),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "max 100000"}, 64),
        (
            {
                "proc/self/cgroup": "3:cpu,cpuacct:/docker/1",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "300000",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            3,
        ),
    ],
)
def test_count_usable_cores_respects_cgroup_quota(write, tmp_path, monkeypatch, files, expected_count):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    for name, text in files.items():
        write(name, text)
    assert machine.count_usable_cores(tmp_path) == expected_count


@pytest.mark.parametrize(
    ("membership", "limits", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "200000000"}, 200_000_000),
        ("0::/outside", {"memory.max": "300000000"}, 300_000_000),
        ("4:memory:/a\n3:cpu:/b", {"memory/a/memory.limit_in_bytes": "400000000"}, 400_000_000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712"}, None),
    ],
)
def test_memory_is_capped_by_the_cgroup(write, tmp_path, membership, limits, expected):
    physical_bytes = machine.get_usable_memory_bytes(tmp_path)
    write("proc/self/cgroup", membership)
    for name, limit in limits.items():
        write(f"sys/fs/cgroup/{name}", limit + "\n")
    assert machine.get_usable_memory_bytes(tmp_path) == (expected or physical_bytes)


def test_read_java_release_matches_the_jvm_that_jpype_starts(write, tmp_path, monkeypatch):
    jpype = pytest.importorskip("jpype")
    from nlpbench_adapters.ner.corenlp.tagger import jvm

    for name in ("path", "system"):
        write(f"{name}/release", name)
        write(f"{name}/bin/java", "").chmod(0o755)
        write(f"{name}/lib/server/libjvm.so", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "path/bin"))
    monkeypatch.setattr(jpype._jvmfinder.LinuxJVMFinder, "_java", str(tmp_path / "system/bin/java"))
    assert jvm.read_java_release() == "system"
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "path"))
    assert jvm.read_java_release() == "path"
