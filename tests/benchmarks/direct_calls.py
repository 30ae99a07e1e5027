"""Baselines for the adapter benchmarks: each NER framework called directly, as its documentation shows.

Each builder takes a loaded `adapter` and its `model_directory`. It returns predictors by name, which take
a list of token lists and return the framework's entities or tags.
"""

from functools import partial

from nlpbench_adapters.ner.crf import _extract_features


def _bind_batch_sizes(predict, batch_sizes=(16, 32, 64)):
    return {
        f"direct, batches of {batch_size}": partial(predict, batch_size=batch_size)
        for batch_size in batch_sizes
    }


def _build_spacy_predictors(adapter, model_directory):
    import spacy
    from spacy.tokens import Doc

    nlp = spacy.load(model_directory / "model")

    def predict(batch, batch_size):
        docs = nlp.pipe((Doc(nlp.vocab, words=tokens) for tokens in batch), batch_size=batch_size)
        return [[(entity.start, entity.end, entity.label_) for entity in doc.ents] for doc in docs]

    return _bind_batch_sizes(predict)


def _build_flair_predictors(adapter, model_directory):
    from flair.data import Sentence

    def predict(batch, batch_size):
        sentences = list(map(Sentence, batch))
        adapter._tagger.predict(sentences, mini_batch_size=batch_size)
        return [sentence.get_spans("ner") for sentence in sentences]

    return _bind_batch_sizes(predict)


def _build_stanza_predictors(adapter, model_directory):
    import torch
    from stanza import Document
    from stanza.models.ner.data import DataLoader

    (trainer,) = adapter._trainers

    def predict(batch, batch_size):
        document = Document([[{"text": token} for token in tokens] for tokens in sorted(batch, key=len)])
        loader = DataLoader(
            document, batch_size, trainer.args, vocab=trainer.vocab, evaluation=True, preprocess_tags=False
        )
        with torch.no_grad():
            return [tags for mini_batch in loader for tags in trainer.predict(mini_batch)]

    return _bind_batch_sizes(predict)


def _build_corenlp_predictors(adapter, model_directory):
    def predict(batch):
        tagged_sentences = (
            adapter._classifier.classifySentence(adapter._create_core_labels(*tokens)) for tokens in batch
        )
        return [[str(word.get(adapter._answer_annotation)) for word in words] for words in tagged_sentences]

    return {"direct": predict}


def _build_crf_predictors(adapter, model_directory):
    return {"direct": lambda batch: [adapter._tagger.tag(_extract_features(tokens)) for tokens in batch]}


def _build_nametag_predictors(adapter, model_directory):
    from ufal.nametag import NamedEntities

    entities = NamedEntities()

    def recognize_entities(tokens):
        adapter._recognizer.recognize(tokens, entities)
        return [(entity.start, entity.length, entity.type) for entity in entities]

    return {"direct": lambda batch: list(map(recognize_entities, batch))}


def _build_transformers_predictors(adapter, model_directory):
    import onnxruntime
    import torch
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    source_directory = adapter._source_metadata["folder"]
    tokenizer = AutoTokenizer.from_pretrained(source_directory)
    if adapter._precision == "int8":
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model_directory / "for-onnx/int8.onnx", options)

        def compute_logits(encoding):
            inputs = {name: encoding[name].numpy() for name in ("input_ids", "attention_mask")}
            return session.run(None, inputs)[0]

    else:
        model = AutoModelForTokenClassification.from_pretrained(source_directory)

        def compute_logits(encoding):
            with torch.inference_mode():
                return model(**encoding).logits

    def predict(batch, batch_size):
        sorted_batch = sorted(batch, key=len)
        mini_batches = (
            sorted_batch[start : start + batch_size] for start in range(0, len(batch), batch_size)
        )
        encodings = (
            tokenizer(mini_batch, is_split_into_words=True, padding=True, return_tensors="pt")
            for mini_batch in mini_batches
        )
        return [compute_logits(encoding).argmax(-1).tolist() for encoding in encodings]

    return _bind_batch_sizes(predict, (4, 8))


PREDICTOR_BUILDERS = {
    "spacy": _build_spacy_predictors,
    "flair": _build_flair_predictors,
    "stanza": _build_stanza_predictors,
    "corenlp": _build_corenlp_predictors,
    "crf": _build_crf_predictors,
    "nametag": _build_nametag_predictors,
    "transformers": _build_transformers_predictors,
}
"""Maps an adapter's name to the builder of its baselines."""
