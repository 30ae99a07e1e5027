"""The `seq2seq` adapter: a GRU encoder-decoder with attention."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from nlpbench_adapters.common.embedding_facts import build_embedding_facts
from nlpbench_adapters.common.option_validation import filter_local_paths, require_files, require_positive
from nlpbench_adapters.summarization.neural.base import NeuralSummarizer
from nlpbench_adapters.summarization.neural.text_codec import TextCodec
from nlpbench_adapters.summarization.neural.vocabulary import Vocabulary

if TYPE_CHECKING:
    from nlpbench_adapters.summarization.neural.network import Network

_MAX_VECTORS = 500_000


@dataclass(kw_only=True, eq=False)
class Seq2Seq(NeuralSummarizer):
    """The GRU encoder-decoder of Müller's thesis. With a tagger, it also reads each token's entity tag.

    vectors: A fastText, word2vec, GloVe or BPEmb file that initializes the embeddings.
    embedding_size: The dimension of the embeddings. It must equal that of `vectors`.
    hidden_size: The hidden size of the decoder, and of each direction of the encoder.
    attention: The thesis's "projected", or Luong's "dot", "general", "concat", "local-m" or "local-p".
    attention_size: The dimension that "projected" and "concat" project the states to.
    window: The number of tokens on each side of the center of local attention.
    """

    vectors: str | None = None
    embedding_size: int = 300
    hidden_size: int = 256
    attention: Literal["projected", "dot", "general", "concat", "local-m", "local-p"] = "projected"
    attention_size: int = 64
    window: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        names = ("embedding_size", "hidden_size", "attention_size", "window")
        require_positive(**{name: getattr(self, name) for name in names})
        require_files(vectors=self.vectors)
        self.artifacts += filter_local_paths(self.vectors)

    def facts(self) -> dict[str, Any]:
        return super().facts() | build_embedding_facts(tuned=[self.vectors])

    def _build_network(self, codec: TextCodec) -> "Network":
        from nlpbench_adapters.summarization.neural.recurrent_network import Attention, RecurrentNetwork

        attention = Attention(
            self.attention,
            hidden_size=self.hidden_size,
            projection_size=self.attention_size,
            window=self.window,
        )
        return RecurrentNetwork(
            attention,
            symbol_count=len(codec.vocabulary.symbols),
            tag_count=codec.tag_count,
            embedding_size=self.embedding_size,
            hidden_size=self.hidden_size,
            dropout=self.dropout,
            copy=self.copy,
        )

    def _initialize_embeddings(self, network: "Network", vocabulary: Vocabulary) -> None:
        import torch

        from nlpbench_adapters.common.vectors import read_vectors

        if not self.vectors:
            return
        words, matrix = read_vectors(self.vectors, _MAX_VECTORS)
        dimension = matrix.shape[1]
        if dimension != self.embedding_size:
            raise ValueError(
                f"the vectors in {self.vectors} have dimension {dimension}, but embedding_size is "
                f"{self.embedding_size}. Set embedding_size = {dimension}"
            )
        # A symbol without an exact match uses the vector of its first capitalized variant.
        row_by_word = {word.lower(): row for row, word in reversed(list(enumerate(words)))}
        row_by_word |= {word: row for row, word in enumerate(words)}
        row_by_id = {
            symbol_id: row_by_word[symbol]
            for symbol, symbol_id in vocabulary.ids.items()
            if symbol in row_by_word
        }
        if not row_by_id:
            raise ValueError(
                f'{self.vectors} has no vector for any symbol in the vocabulary (tokens = "{self.tokens}")'
            )
        pretrained = torch.from_numpy(matrix[list(row_by_id.values())])
        torch.nn.init.normal_(network.embedding.weight, std=float(pretrained.std()))
        network.embedding.weight.data[list(row_by_id)] = pretrained
