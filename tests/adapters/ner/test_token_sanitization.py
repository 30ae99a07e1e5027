from nlpbench_adapters.ner.token_sanitization import sanitize_tokens


def test_sanitize_tokens_replaces_only_whitespace_and_invisible_tokens():
    tokens = ["", " ", "\u200b", "\xa0", "12 500", "می\u200cروم", "Brno"]
    assert sanitize_tokens(tokens) == ["_", "_", "_", "_", "12_500", "می\u200cروم", "Brno"]
