"""Loads and runs a Hugging Face token classifier with torch."""

from typing import Any

import torch
from transformers import AutoModelForTokenClassification

from nlpbench_adapters.common.legacy_checkpoints import accept_legacy_checkpoints
from nlpbench_adapters.ner.encoder.word_vectors import Ids, Vectors

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@accept_legacy_checkpoints()
def load_classifier(source: str, **options: Any) -> Any:
    model, loading_info = AutoModelForTokenClassification.from_pretrained(
        source, output_loading_info=True, **options
    )
    if loading_info["missing_keys"]:  # transformers would initialize them randomly
        raise ValueError(
            f"{source} is not a token classifier. To fine-tune it, set the option encoder instead of model"
        )
    return model.eval()


def compute_logits(model: Any, ids: Ids, mask: Ids) -> torch.Tensor:
    device = model.device
    output: torch.Tensor = model(
        input_ids=torch.from_numpy(ids).to(device), attention_mask=torch.from_numpy(mask).to(device)
    ).logits
    return output.float()


def encode_windows(model: Any, ids: Ids, mask: Ids) -> Vectors:
    with torch.inference_mode():
        return compute_logits(model, ids, mask).cpu().numpy()
