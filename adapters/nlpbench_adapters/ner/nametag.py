"""The `nametag` adapter: runs a pretrained NameTag 1 model."""

from pathlib import Path

from nlpbench_adapters.common.option_validation import require_files
from nlpbench_adapters.ner.token_sanitization import sanitize_tokens
from nlpbench_adapters.protocol import Context
from nlpbench_corpora.documents import Span


class NameTagger:
    """A NameTag 1 model. NameTag's Python package cannot train.

    model: The path of a .ner file.
    """

    task = "ner"
    devices = ("cpu",)
    packages = ("ufal.nametag",)
    extra = "nametag"
    public_options = ("model",)

    def __init__(self, model: str) -> None:
        require_files(model=model)
        self._model = Path(model)

    def load(self, context: Context) -> None:
        from ufal.nametag import NamedEntities, Ner

        self._recognizer = Ner.load(str(self._model))
        if self._recognizer is None:
            raise ValueError(
                f"{self._model} is not a NameTag 1 model. NameTag 2 and 3 models are not supported."
            )
        self._entities = NamedEntities()

    def predict(self, batch: list[list[str]]) -> list[list[Span]]:
        return [self._recognize_entities(tokens) for tokens in batch]

    def _recognize_entities(self, tokens: list[str]) -> list[Span]:
        self._recognizer.recognize(sanitize_tokens(tokens), self._entities)
        # Access by index, since SWIG ends an iteration with a slow C++ exception.
        entities = map(self._entities.__getitem__, range(len(self._entities)))
        return [(entity.start, entity.start + entity.length, entity.type) for entity in entities]
