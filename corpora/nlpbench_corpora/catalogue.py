"""The built-in corpora: their files, their sources and the content of their releases."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from nlpbench_corpora.corpus import Corpus, ReleasedSplit
from nlpbench_corpora.documents import TaskName
from nlpbench_corpora.formats.options import ReadOptions
from nlpbench_corpora.scoring import DUC, GIGAWORD, SUMECZECH, ScoringOptions
from nlpbench_corpora.sources import LindatItem, PinnedFiles, Source

SUMDATA_DIRECTORY = "sumdata"
"""The directory, under the data directory, for the archive of Rush et al. with DUC and Gigaword."""
SUMDATA_TEST_SUBDIRECTORIES = frozenset(("duc2003", "duc2004", "giga"))
"""The subdirectories of that archive, in lower case, that each hold an `input.txt`."""


@dataclass(frozen=True, kw_only=True)
class CatalogueEntry:
    """The definition of a built-in corpus. Add one to `CATALOGUE` to register the corpus."""

    title: str
    task: TaskName
    language: str
    """An ISO 639 code."""
    directory: str
    """An absolute path, or a path relative to the data directory."""
    files: Mapping[str, tuple[str, ...]]
    """The accepted file names of each split, in order of preference."""
    credit: str
    """The authors to cite."""
    licence: str
    instructions: str = ""
    """How to download the corpus manually, as a sentence without its final period."""
    sources: tuple[Source, ...] = ()
    """Where to download the corpus from, in order of preference."""
    accepts_any_names: bool = False
    """Whether to fall back on the file name and format detection that user-defined corpora use."""
    sumdata_subdirectories: tuple[str, ...] = ()
    """The subdirectories of the `sumdata` archive, in lower case, that hold this corpus."""
    rules: str | None = None
    """The key in `cnec.SCORED_TAGS` of the tags to score, or None to score all labels."""
    options: ReadOptions = field(default_factory=ReadOptions)
    releases: Mapping[str, ReleasedSplit] = field(default_factory=dict)
    """The expected content of each split, against which the local files are verified."""
    note: str | None = None
    """A caveat that is stored in records and shown in reports."""
    reference_patterns: Mapping[str, str] = field(default_factory=dict)
    """For each line-aligned split, a glob for the reference files in the directory of its input file."""
    scoring: ScoringOptions = field(default_factory=ScoringOptions)


def _expand_file_names(templates: tuple[str, ...], **stems: str) -> dict[str, tuple[str, ...]]:
    return {split: tuple(name.format(stem) for name in templates) for split, stem in stems.items()}


def _create_sample_entry(
    name: str, title: str, *, task: TaskName, language: str, rules: str | None = None
) -> CatalogueEntry:
    provenance = "Model-written and model-labelled" if task == "ner" else "Model-written"
    return CatalogueEntry(
        title=title,
        task=task,
        language=language,
        directory=str(Path(__file__).parent / "sample" / name),
        files=_expand_file_names(("{}.txt", "{}.jsonl"), train="train", dev="dev", test="test"),
        credit="nlpbench",
        licence="MIT",
        rules=rules,
        note=f"{provenance} sample, for trying the tool. Its scores say nothing about real text.",
    )


_CNEC_MIRROR = "strakova/ner_tsd2016"
_CNEC_MIRROR_COMMIT = "f387a616179a8a021b1c2ecb7a9d4e1b04d520f6"

_CNEC = CatalogueEntry(
    title="Czech Named Entity Corpus 2.0",
    task="ner",
    language="cs",
    directory="cnec2.0",
    files=_expand_file_names(
        ("named_ent_{}.txt", "named_ent_{}.xml"), train="train", dev="dtest", test="etest"
    ),
    credit="Ševčíková, Žabokrtský, Straková, Straka",
    licence="CC BY-NC-SA 3.0",
    instructions="Get it from https://ufal.mff.cuni.cz/cnec",
    sources=(LindatItem("11858/00-097C-0000-0023-1B22-8"),),
    rules="cnec2.0",
    releases={
        "train": ReleasedSplit(7_193, "24d29bc9dbc3f80701b36394"),
        "dev": ReleasedSplit(900, "66bfa9693c5e62abc835f2bd"),
        "test": ReleasedSplit(899, "95908fb8d56c113fab3838eb"),
    },
)

_EXTENDED_CNEC = CatalogueEntry(
    title="CoNLL-based extended CNEC 2.0",
    task="ner",
    language="cs",
    directory="cnec2.0-extended",
    files={
        "train": ("train.conll",),
        "dev": ("dev.conll", "dtest.conll"),
        "test": ("test.conll", "etest.conll"),
    },
    credit="Konkol, Konopík",
    licence="CC BY-NC-SA 3.0",
    instructions="Get it from http://hdl.handle.net/11234/1-3493",
    sources=(
        PinnedFiles(
            _CNEC_MIRROR,
            _CNEC_MIRROR_COMMIT,
            {
                "data/CNEC_2.0_konkol/train.conll": "6f731585e3f48d5865536542e36f45573b93358f",
                "data/CNEC_2.0_konkol/dtest.conll": "43d33089c4437f26dc3d06818f8989984566b43c",
                "data/CNEC_2.0_konkol/etest.conll": "61d5778eec0d7edc9c535960c617e92de45246df",
            },
        ),
        LindatItem("11234/1-3493"),
    ),
    releases={
        "train": ReleasedSplit(7_086),
        "dev": ReleasedSplit(885, "b1039dfe2eee05569e36d0e3"),
        "test": ReleasedSplit(890, "efddd7c5f16426f582afa970"),
    },
)

_SUMECZECH = CatalogueEntry(
    title="SumeCzech, text → headline",
    task="summarization",
    language="cs",
    directory="sumeczech",
    files=_expand_file_names(
        ("sumeczech-1.0-{}.jsonl",), train="train", dev="dev", test="test", oodtest="oodtest"
    ),
    credit="Straka, Mediankin, Kocmi, Žabokrtský, Hudeček, Hajič",
    licence="not open",
    instructions=(
        "Run the downloader in sumeczech-1.0-update-230225.zip from http://hdl.handle.net/11234/1-2615"
    ),
    releases={
        "train": ReleasedSplit(868_000),
        **dict.fromkeys(("dev", "test", "oodtest"), ReleasedSplit(44_000)),
    },
    scoring=SUMECZECH,
)

_DUC = CatalogueEntry(
    title="DUC 2004, first sentence → headline",
    task="summarization",
    language="en",
    directory="duc2004",
    sumdata_subdirectories=("duc2004",),
    files={"test": ("input.txt",)},
    reference_patterns={"test": "task1_ref*"},
    credit="NIST",
    licence="not open",
    instructions="Get it from NIST under its agreement, prepare it as Rush et al. (2015) do",
    releases={"test": ReleasedSplit(500)},
    scoring=DUC,
)

CATALOGUE: dict[str, CatalogueEntry] = {
    "cnec1.0": replace(
        _CNEC,
        title="Czech Named Entity Corpus 1.0",
        directory="cnec1.0",
        files=_expand_file_names(("{}.tmt", "{}.xml"), train="train", dev="dtest", test="etest"),
        sources=(
            PinnedFiles(
                _CNEC_MIRROR,
                _CNEC_MIRROR_COMMIT,
                {
                    "data/CNEC_1.0/train.tmt": "141b8a01c03c08dbcef008caa5a6928a542164c1",
                    "data/CNEC_1.0/dtest.tmt": "baa5e67471e6fc5fb54d35d8ff6a4f4ad918745b",
                    "data/CNEC_1.0/etest.tmt": "6aa7e848331b3804625d03211d10a2e7edc92804",
                },
            ),
        ),
        rules="cnec1.0",
        releases={
            "train": ReleasedSplit(4_693),
            "dev": ReleasedSplit(587, "4f3c4b1c25b4807a38afba28"),
            "test": ReleasedSplit(587, "cb0cf87d0f87ec3596dcca6e"),
        },
    ),
    "cnec1.1": replace(
        _CNEC,
        title="Czech Named Entity Corpus 1.1",
        directory="cnec1.1",
        instructions="Get it from http://hdl.handle.net/11858/00-097C-0000-0023-1B04-C",
        sources=(LindatItem("11858/00-097C-0000-0023-1B04-C"),),
        rules="cnec1.0",
        releases={"train": ReleasedSplit(4_693), "dev": ReleasedSplit(587), "test": ReleasedSplit(587)},
    ),
    "cnec2.0": _CNEC,
    "cnec1.1-extended": replace(
        _EXTENDED_CNEC,
        title="CoNLL-based extended CNEC 1.1",
        directory="cnec1.1-extended",
        files={
            "train": ("data.train.no-duplicities.conll", "train.conll"),
            "dev": ("data.val.no-duplicities.conll", "dev.conll", "dtest.conll"),
            "test": ("data.test.no-duplicities.conll", "test.conll", "etest.conll"),
        },
        instructions="Get it from http://home.zcu.cz/~konkol/cnec1.1.php",
        sources=(
            PinnedFiles(
                _CNEC_MIRROR,
                _CNEC_MIRROR_COMMIT,
                {
                    "data/CNEC_1.1_konkol/train.conll": "5cd585fe4f41852361492fa5ec96063fdf37d7a1",
                    "data/CNEC_1.1_konkol/dtest.conll": "cf89ec66a89f99b5b1568b04d0486e8e84268e8b",
                    "data/CNEC_1.1_konkol/etest.conll": "335f3e221545230ea8e7b3ff5e438d65b275ac5a",
                },
            ),
        ),
        releases={
            "train": ReleasedSplit(4_644, "132d3e0f8a36c312dd281f9d"),
            "dev": ReleasedSplit(572, "37aed460823ba47515a167eb"),
            "test": ReleasedSplit(577, "aea270003e51a66990db7105"),
        },
    ),
    "cnec2.0-extended": _EXTENDED_CNEC,
    "conll2003": CatalogueEntry(
        title="CoNLL-2003, English",
        task="ner",
        language="en",
        directory="conll2003",
        files={
            "train": ("eng.train", "train.txt"),
            "dev": ("eng.testa", "valid.txt", "dev.txt"),
            "test": ("eng.testb", "test.txt"),
        },
        credit="Tjong Kim Sang, De Meulder",
        licence="Reuters text, not open",
        instructions=(
            "Build it from the Reuters corpus as https://www.clips.uantwerpen.be/conll2003/ner/ describes"
        ),
        releases={
            "train": ReleasedSplit(14_041, "da0e3ccfe35a573e6dc0b3eb"),
            "dev": ReleasedSplit(3_250, "35e56f3ed941afef746f9ffc"),
            "test": ReleasedSplit(3_453, "4a5e9f1f7fdb06bca0b5ef5d"),
        },
    ),
    "poner": CatalogueEntry(
        title="PONER, Czech chronicles",
        task="ner",
        language="cs",
        directory="poner",
        files=_expand_file_names(("poner_{}.conll",), train="train", dev="dev", test="test"),
        accepts_any_names=True,
        credit="Janík",
        licence="Apache 2.0",
        instructions="Get it from https://github.com/roman-janik/PONER",
        sources=(
            PinnedFiles(
                "roman-janik/PONER",
                "33104e133985dfaee296306332fb00d2807fdde4",
                {
                    "data/conll/poner_train.conll": "a7482384eec561c372894dfa55d5286ba2886a2e",
                    "data/conll/poner_dev.conll": "9801ffc363d9ff9a20cf1a71e6f4203fcea58ac2",
                    "data/conll/poner_test.conll": "7a982c675dbcd579b4aa5bee97f2310547cd2cb2",
                },
            ),
        ),
        releases={
            "train": ReleasedSplit(4_188, "983399dfea7b070cbf9b7ddf"),
            "dev": ReleasedSplit(465, "8960da4ea0f9f9b034284bfd"),
            "test": ReleasedSplit(4_655, "5cd881be777ef4cdeac9858c"),
        },
    ),
    "wnut17": CatalogueEntry(
        title="WNUT-17, emerging entities",
        task="ner",
        language="en",
        directory="wnut17",
        files={
            "train": ("wnut17train.conll",),
            "dev": ("emerging.dev.conll",),
            "test": ("emerging.test.annotated",),
        },
        accepts_any_names=True,
        credit="Derczynski, Nichols, van Erp, Limsopatham",
        licence="CC BY 4.0",
        instructions="Get it from https://github.com/leondz/emerging_entities_17",
        sources=(
            PinnedFiles(
                "leondz/emerging_entities_17",
                "e52a2d2a71ac1a051ca2d532eef28653c5c02603",
                {
                    "wnut17train.conll": "f492698d4776475fd62851998b7b3623c416c92f",
                    "emerging.dev.conll": "128e929f695c9f7499a8e652ee46cd505848e34e",
                    "emerging.test.annotated": "a599ac827c810886f53978afca5596a9ab1ef4a6",
                },
            ),
        ),
        releases={
            "train": ReleasedSplit(3_394, "9270d8261967e1350aa01f3a"),
            "dev": ReleasedSplit(1_009, "008094a4b6e91bb723903bc2"),
            "test": ReleasedSplit(1_287, "ee13a332dd1abbe3d5042699"),
        },
    ),
    "uner-sk-snk": CatalogueEntry(
        title="Universal NER, Slovak SNK",
        task="ner",
        language="sk",
        directory="uner-sk-snk",
        files=_expand_file_names(("sk_snk-ud-{}.iob2",), train="train", dev="dev", test="test"),
        accepts_any_names=True,
        credit="Mayhew et al.",
        licence="CC BY-SA 4.0",
        instructions="Get it from https://github.com/UniversalNER/UNER_Slovak-SNK",
        sources=(
            PinnedFiles(
                "UniversalNER/UNER_Slovak-SNK",
                "886e7c6d7e066e23246af5070d115a036a465c6d",
                {
                    "sk_snk-ud-train.iob2": "9e2726c88c238f94597dfe8b781062aca15bec1c",
                    "sk_snk-ud-dev.iob2": "428c097477b06cf73c9d8456818c61f5f8386bc1",
                    "sk_snk-ud-test.iob2": "4548a51e0659806dc3a7842a7e98d1c332f0d77d",
                },
            ),
        ),
        releases={
            "train": ReleasedSplit(8_483, "28019bf38935733997fffc8c"),
            "dev": ReleasedSplit(1_060, "53f6981d44f38542ff751fce"),
            "test": ReleasedSplit(1_061, "607c4f873ac673f51c5d2884"),
        },
    ),
    "sumeczech": _SUMECZECH,
    "sumeczech-abstract-headline": replace(
        _SUMECZECH, title="SumeCzech, abstract → headline", options=ReadOptions(source="abstract")
    ),
    "sumeczech-text-abstract": replace(
        _SUMECZECH, title="SumeCzech, text → abstract", options=ReadOptions(target="abstract")
    ),
    "duc2003": replace(
        _DUC,
        title="DUC 2003, first sentence → headline",
        directory="duc2003",
        sumdata_subdirectories=("duc2003",),
        releases={"test": ReleasedSplit(624)},
    ),
    "duc2004": _DUC,
    "gigaword": replace(
        _DUC,
        title="Gigaword, first sentence → headline",
        directory="gigaword",
        sumdata_subdirectories=("giga", "train"),
        files={"train": ("train.article.txt",), "dev": ("valid.article.filter.txt",), "test": ("input.txt",)},
        reference_patterns={
            "train": "train.title.txt",
            "dev": "valid.title.filter.txt",
            "test": "task1_ref*",
        },
        credit="Graff et al.; Rush et al.",
        instructions="Get it from the LDC under its agreement, prepare it as Rush et al. (2015) do",
        releases={"test": ReleasedSplit(1_951)},
        scoring=GIGAWORD,
    ),
    "sample-cs": _create_sample_entry(
        "sample-cs", "Bundled Czech sentences, nested", task="ner", language="cs", rules="cnec2.0"
    ),
    "sample-en": _create_sample_entry("sample-en", "Bundled English sentences", task="ner", language="en"),
    "sample-news": _create_sample_entry(
        "sample-news", "Bundled Czech articles", task="summarization", language="cs"
    ),
}


def find_entry(corpus: Corpus) -> CatalogueEntry | None:
    """Return the entry of `corpus`, or None for a user-defined corpus, even with a built-in name."""
    entry = CATALOGUE.get(corpus.name)
    return entry if entry and corpus.releases is entry.releases else None
