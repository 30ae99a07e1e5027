"""Tiny models and vector files, in the formats of the real ones."""

import random
import string

import pytest

from tests.adapters.toy_corpus import LOCATIONS, PEOPLE, WORDS


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The directory of a BERT with random weights and 512 positions. Most names are split into subwords."""
    transformers = pytest.importorskip("transformers")
    directory = tmp_path_factory.mktemp("encoder")
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "Ann", "##abel", "##la", "_"]
    vocabulary += [*string.ascii_letters, *(f"##{letter}" for letter in string.ascii_letters)]
    (directory / "vocab.txt").write_text("\n".join(dict.fromkeys(vocabulary)))
    tokenizer = transformers.BertTokenizerFast(
        str(directory / "vocab.txt"), do_lower_case=False, model_max_length=512
    )
    tokenizer.save_pretrained(directory)
    transformers.set_seed(0)
    dimensions = {
        "hidden_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 64,
    }
    model = transformers.BertModel(transformers.BertConfig(vocab_size=len(tokenizer), **dimensions))
    model.embeddings.position_embeddings.weight.data.zero_()  # the toy corpus never trains high positions
    model.save_pretrained(directory)
    return str(directory)


@pytest.fixture(scope="session")
def vectors(tmp_path_factory):
    """The path of a word2vec text file with random vectors for the toy corpus."""
    generator = random.Random(0)
    words = [*WORDS, *PEOPLE, *LOCATIONS]
    rows = [" ".join([word, *(f"{generator.gauss():.3f}" for _ in range(8))]) for word in words]
    path = tmp_path_factory.mktemp("vectors") / "toy.vec"
    path.write_text("\n".join([f"{len(rows)} 8", *rows]) + "\n")
    return str(path)
