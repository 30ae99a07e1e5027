"""Decodes generated tokens to the answer, without a reasoning model's <think> block."""

from typing import Any

_OPENING_TAG = "<think>"
_CLOSING_TAG = "</think>"


def _find_tag_ids(tokenizer: Any) -> set[int]:
    added_tokens = tokenizer.added_tokens_decoder
    return {index for index, token in added_tokens.items() if token.content in (_OPENING_TAG, _CLOSING_TAG)}


def is_reasoning_tokenizer(tokenizer: Any) -> bool:
    return bool(_find_tag_ids(tokenizer)) or _OPENING_TAG in str(tokenizer.chat_template)


class AnswerDecoder:
    def __init__(self, tokenizer: Any, prompt_ids: list[int]) -> None:
        """`prompt_ids` is the prompt for an empty article. Some chat templates end it with <think>."""
        self._tokenizer = tokenizer
        added_tokens = tokenizer.added_tokens_decoder
        tag_ids = _find_tag_ids(tokenizer)
        special_ids = {
            *tokenizer.all_special_ids,
            *(index for index, token in added_tokens.items() if token.special),
        }
        self._has_special_tags = bool(tag_ids & special_ids)
        self._skipped_ids = special_ids - tag_ids
        self._starts_in_block = self._decode_text(prompt_ids).rstrip().endswith(_OPENING_TAG)

    def _decode_text(self, ids: list[int]) -> str:
        if self._has_special_tags:
            return str(self._tokenizer.decode([index for index in ids if index not in self._skipped_ids]))
        return str(self._tokenizer.decode(ids, skip_special_tokens=True))

    def decode_answer(self, ids: list[int]) -> str:
        """Return the text after the block, without leading whitespace. An open block gives ""."""
        text = self._decode_text(ids).lstrip()
        _, closing_tag, answer = text.partition(_CLOSING_TAG)
        if closing_tag:
            return answer.lstrip()
        return "" if self._starts_in_block or text.startswith(_OPENING_TAG) else text
