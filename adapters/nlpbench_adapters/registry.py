"""Maps adapter names to `module:Class` references."""

ENTRY_POINT_GROUP = "nlpbench.adapters"

BUILT_IN_ADAPTERS = {
    "crf": "nlpbench_adapters.ner.crf:CrfTagger",
    "spacy": "nlpbench_adapters.ner.spacy.tagger:SpacyTagger",
    "flair": "nlpbench_adapters.ner.flair.tagger:FlairTagger",
    "stanza": "nlpbench_adapters.ner.stanza.tagger:StanzaTagger",
    "corenlp": "nlpbench_adapters.ner.corenlp.tagger:CoreNlpTagger",
    "nametag": "nlpbench_adapters.ner.nametag:NameTagger",
    "transformers": "nlpbench_adapters.ner.encoder.flat:TransformersTagger",
    "nested": "nlpbench_adapters.ner.encoder.nested:NestedTagger",
    "first": "nlpbench_adapters.summarization.first:FirstSentences",
    "random": "nlpbench_adapters.summarization.random:RandomSentences",
    "lead": "nlpbench_adapters.summarization.lead:LeadWords",
    "prefix": "nlpbench_adapters.summarization.lead:Prefix",
    "textrank": "nlpbench_adapters.summarization.extractive.textrank:TextRank",
    "forest": "nlpbench_adapters.summarization.extractive.forest:Forest",
    "entity-density": "nlpbench_adapters.summarization.extractive.density:EntityDensity",
    "seq2seq": "nlpbench_adapters.summarization.neural.seq2seq:Seq2Seq",
    "transformer": "nlpbench_adapters.summarization.neural.transformer:Transformer",
    "pretrained": "nlpbench_adapters.summarization.pretrained.adapter:Pretrained",
}


def get_adapter_references() -> dict[str, str]:
    """Return the `module:Class` reference of each built-in adapter and each entry point, by name."""
    from importlib.metadata import entry_points  # slow to import

    installed = {entry.name: entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}
    return installed | BUILT_IN_ADAPTERS
