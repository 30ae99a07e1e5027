"""The `corenlp` adapter: trains and runs Stanford's CRFClassifier through JPype."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from nlpbench_adapters.common.embedding_facts import build_embedding_facts
from nlpbench_adapters.common.option_validation import filter_local_paths, require_positive
from nlpbench_adapters.ner.corenlp import jvm
from nlpbench_adapters.ner.label_sets import normalize_labels
from nlpbench_adapters.ner.token_sanitization import sanitize_tokens
from nlpbench_adapters.protocol import Context, TaggedSentences
from nlpbench_corpora.documents import Span
from nlpbench_corpora.tags import decode_tags, encode_iob2

_MODEL_FILE = "model.ser.gz"
_CLASSIFIER = "edu.stanford.nlp.ie.crf.CRFClassifier"
_LOG_CONFIGURATION = "edu.stanford.nlp.util.logging.RedwoodConfiguration"
_FEATURES = (
    *("useClassFeature", "useWord", "usePrev", "useNext", "useNGrams", "noMidNGrams", "useDisjunctive"),
    *("useSequences", "usePrevSequences", "useTypeSeqs", "useTypeSeqs2", "useTypeySequences"),
)
_DEFAULT_PROPERTIES: dict[str, object] = {
    **dict.fromkeys(_FEATURES, True),
    "maxNGramLeng": 6,
    "maxLeft": 1,
    "wordShape": "chris2useLC",
    "QNsize": 10,
    # By default CoreNLP reduces tags to IO, which merges adjacent entities.
    "entitySubclassification": "IOB2",
    "retainEntitySubclassification": True,
    "map": "word=0,answer=1",
}
# By default a classifier stores the words that it tags, which makes predictions depend on earlier inputs.
_STATELESS_PROPERTIES: dict[str, object] = {"maxAdditionalKnownLCWords": 0}


def _create_java_properties(values: dict[str, object]) -> Any:
    from jpype import JClass

    properties = JClass("java.util.Properties")()
    for name, value in values.items():
        properties.setProperty(name, str(value).lower() if isinstance(value, bool) else str(value))
    return properties


class CoreNlpTagger:
    """Stanford CoreNLP's CRFClassifier, in a JVM inside the measured process.

    model: A serialized classifier: a path, or a name inside a models jar in CORENLP_HOME. If omitted, a model
        is trained.
    steps: The maximum number of L-BFGS iterations.
    properties: CoreNLP training properties, which override the adapter's defaults.
    heap_mb: The JVM's maximum heap size for prediction.
    train_heap_mb: The JVM's maximum heap size for training. Default: 75% of physical memory.
    """

    task = "ner"
    devices = ("cpu",)
    packages = ("jpype", "jgo")
    extra = "corenlp"
    public_options = ("model", "properties")
    nested = False
    training_options = ("steps", "properties")
    options_with_model = ("heap_mb",)
    recipe_version = "1"
    warm_up_documents = 1500  # the JIT compiler optimizes hot code only after many calls

    def __init__(
        self,
        model: str | None = None,
        steps: int = 100,
        properties: dict[str, str | bool | int | float] | None = None,
        heap_mb: int = 2048,
        train_heap_mb: int | None = None,
    ) -> None:
        require_positive(steps=steps, heap_mb=heap_mb, train_heap_mb=train_heap_mb)
        self._model = model
        self._steps = steps
        self._properties = properties or {}
        self._heap_mb = heap_mb
        self._train_heap_mb = train_heap_mb
        self.trains = model is None
        values = [value for value in self._properties.values() if isinstance(value, str)]
        self.artifacts = jvm.find_home_jars() + filter_local_paths(
            *(name for value in values for name in re.split("[,;]", value))
        )
        self.runtime = jvm.read_java_release()

    def unavailable(self, device: str) -> str | None:
        return None if jvm.find_library() else "CoreNLP needs Java 11 or later. Install it, or set JAVA_HOME."

    def train(self, train: TaggedSentences, dev: TaggedSentences, context: Context) -> None:
        from jpype import JClass

        jvm.start_jvm(self._train_heap_mb, context.threads)
        limits = {"maxQNItr": self._steps, "multiThreadGrad": context.threads}
        properties = {**_DEFAULT_PROPERTIES, **_STATELESS_PROPERTIES, **limits, **self._properties}
        classifier = JClass(_CLASSIFIER)(_create_java_properties(properties))
        with (
            tempfile.TemporaryDirectory(dir=context.model_dir) as temporary_directory,
            ThreadPoolExecutor(1) as pool,
        ):
            train_path = Path(temporary_directory, "train.tsv")
            log_path = Path(temporary_directory, "log.txt")
            with train_path.open("w", encoding="utf-8") as file:
                for tokens, spans in train:
                    rows = zip(sanitize_tokens(tokens), encode_iob2(spans, len(tokens)), strict=True)
                    file.write("".join(f"{token}\t{tag}\n" for token, tag in rows) + "\n")
            # CoreNLP reports progress only in its log.
            log_path.touch()
            handler = JClass(f"{_LOG_CONFIGURATION}$Handlers").file(str(log_path))
            JClass(_LOG_CONFIGURATION).empty().handlers(handler).apply()
            training = pool.submit(classifier.train, str(train_path))
            with log_path.open(encoding="utf-8", errors="replace") as log_file:
                while wait([training], timeout=1).not_done:
                    new_output = log_file.read()
                    print(new_output, end="")
                    if iterations := re.findall(r"Iter (\d+)", new_output):
                        context.progress(int(iterations[-1]), self._steps)
            training.result()
        classifier.serializeClassifier(str(context.model_dir / _MODEL_FILE))

    def prepare(self, context: Context) -> None:
        jvm.resolve_class_path()

    def load(self, context: Context) -> None:
        from jpype import JClass

        jvm.start_jvm(self._heap_mb, context.threads)
        model = self._model or str(context.model_dir / _MODEL_FILE)
        self._classifier = JClass(_CLASSIFIER).getClassifier(
            model, _create_java_properties(_STATELESS_PROPERTIES)
        )
        labels = list(map(str, self._classifier.labels()))
        self._tags_by_label = dict(zip(labels, normalize_labels(labels), strict=True))
        self._create_core_labels = JClass("edu.stanford.nlp.ling.SentenceUtils").toCoreLabelList
        self._answer_annotation = JClass("edu.stanford.nlp.ling.CoreAnnotations$AnswerAnnotation").class_

    def predict(self, batch: list[list[str]]) -> list[list[Span]]:
        tagged_sentences = (
            self._classifier.classifySentence(self._create_core_labels(*sanitize_tokens(tokens)))
            for tokens in batch
        )
        return [
            decode_tags(
                [self._tags_by_label[str(word.get(self._answer_annotation))] for word in words.toArray()]
            )
            for words in tagged_sentences
        ]

    def facts(self) -> dict[str, Any]:
        from jpype import JClass

        return {
            **build_embedding_facts(trains=self.trains),
            "java": str(JClass("java.lang.System").getProperty("java.version")),
            "max_heap_bytes": int(JClass("java.lang.Runtime").getRuntime().maxMemory()),
            "jars": [
                Path(jar).name for jar in jvm.resolve_class_path() if Path(jar).name.startswith("stanford-")
            ],
        }
