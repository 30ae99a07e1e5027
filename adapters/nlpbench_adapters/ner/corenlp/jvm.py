"""Finds CoreNLP's jars, and starts a JVM in this process, so that no server or socket is needed."""

import faulthandler
import json
import os
from importlib.util import find_spec
from pathlib import Path

from nlpbench_corpora.util.atomic_writes import write_atomically
from nlpbench_corpora.util.directories import get_cache_directory
from nlpbench_corpora.util.hashing import compute_digest, compute_file_digest

_MAVEN_COORDINATES = "edu.stanford.nlp:stanford-corenlp:4.5.10"
_MAX_LIBRARY_DEPTH = 5  # below the Java home, as in jre/lib/amd64/server/libjvm.so


def find_library() -> Path | None:
    """Return the JVM library that JPype starts: JAVA_HOME's, or else the system's. PATH has no effect."""
    if not find_spec("jpype"):
        return None
    import jpype

    try:
        return Path(os.fsdecode(jpype.getDefaultJVMPath())).resolve()
    except (jpype.JVMNotFoundException, jpype.JVMNotSupportedException):
        return None


def read_java_release() -> str:
    """Return text that identifies the Java build: its `release` file, or else the JVM library's digest."""
    if not (library := find_library()):
        return ""
    for directory in library.parents[:_MAX_LIBRARY_DEPTH]:
        if (directory / "release").is_file():
            return (directory / "release").read_text(encoding="utf-8")
    return compute_file_digest(library)


def find_home_jars() -> list[str]:
    home = os.environ.get("CORENLP_HOME")
    jars = sorted(Path(home).glob("*.jar")) if home else []
    if home and not any(jar.name.startswith("stanford-") for jar in jars):
        raise ValueError(f"CORENLP_HOME is {home}, which contains no stanford-*.jar")
    return list(map(str, jars))


def resolve_class_path() -> list[str]:
    """Return the jars in CORENLP_HOME, or else those from Maven, which the first call downloads."""
    if jars := find_home_jars():
        return jars
    cache_path = get_cache_directory() / "java" / f"{compute_digest(_MAVEN_COORDINATES)}.json"
    if cache_path.exists():
        jars = json.loads(cache_path.read_text(encoding="utf-8"))
    if not jars or not all(Path(jar).is_file() for jar in jars):
        import jgo

        jars = sorted(map(str, jgo.build(_MAVEN_COORDINATES).all_jars))
        write_atomically(cache_path, json.dumps(jars))
    return jars


def start_jvm(heap_mb: int | None, threads: int) -> None:
    """Start the JVM unless it is running. If `heap_mb` is None, the heap limit is 75% of physical memory."""
    import jpype
    import jpype.config

    if jpype.isJVMStarted():
        return
    faulthandler.disable()  # the JVM uses SIGSEGV in normal operation
    jpype.config.destroy_jvm = False
    jpype.startJVM(
        f"-Xmx{heap_mb}m" if heap_mb else "-XX:MaxRAMPercentage=75",
        # By default the initial heap size, and therefore peak RAM, depends on the machine's memory.
        "-Xms16m",
        f"-XX:ActiveProcessorCount={threads}",
        "-XX:-UsePerfData",
        classpath=resolve_class_path(),
        interrupt=False,
    )
