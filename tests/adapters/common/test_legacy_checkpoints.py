import os
import pickle
import shutil
from pathlib import Path

import pytest

from nlpbench_adapters.ner.encoder.flat import TransformersTagger
from nlpbench_adapters.protocol import Context
from tests.adapters import toy_corpus

torch = pytest.importorskip("torch")


def save_legacy_checkpoint(value, path):
    torch.save(value, path, _use_new_zipfile_serialization=False)
    return path


def load_checkpoint(path):
    from nlpbench_adapters.common.legacy_checkpoints import accept_legacy_checkpoints

    with accept_legacy_checkpoints():
        return torch.load(path, weights_only=True)


@pytest.mark.parametrize("save", [save_legacy_checkpoint, torch.save])
def test_checkpoint_keeps_values_dtypes_and_shared_storage(tmp_path, save):
    matrix = torch.randn(3, 4)
    tensors = [matrix, matrix.T[1:], torch.arange(5), matrix.bfloat16(), matrix > 0, torch.empty(0)]
    save({"tensors": tensors, "config": {"name": "kůň"}}, tmp_path / "model.pt")
    torch_load = torch.load
    loaded = load_checkpoint(tmp_path / "model.pt")
    torch.testing.assert_close(loaded["tensors"], tensors, rtol=0, atol=0)
    assert loaded["config"] == {"name": "kůň"}
    assert len({tensor.untyped_storage().data_ptr() for tensor in loaded["tensors"][:2]}) == 1
    assert torch.load is torch_load


def test_legacy_checkpoint_cannot_call_functions(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        load_checkpoint(save_legacy_checkpoint(DirectoryCreator(), tmp_path / "model.pt"))
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize("missing_bytes", [1, 3000])
def test_load_rejects_truncated_legacy_checkpoint(tmp_path, missing_bytes):
    path = save_legacy_checkpoint(torch.ones(1000), tmp_path / "model.pt")
    path.write_bytes(path.read_bytes()[:-missing_bytes])
    with pytest.raises(pickle.UnpicklingError, match=r"model\.pt is truncated"):
        load_checkpoint(path)


def test_transformers_adapter_trains_and_loads_legacy_checkpoints(encoder, tmp_path):
    from safetensors.torch import load_file

    def convert_to_legacy(source, name):
        directory = Path(shutil.copytree(source, tmp_path / name))
        save_legacy_checkpoint(load_file(directory / "model.safetensors"), directory / "pytorch_model.bin")
        (directory / "model.safetensors").unlink()
        return str(directory)

    adapter = TransformersTagger(encoder=convert_to_legacy(encoder, "encoder"), steps=1)
    adapter.train(toy_corpus.generate_examples(9, 0), [], Context(tmp_path))
    logits = []
    for model in (str(tmp_path / "model"), convert_to_legacy(tmp_path / "model", "legacy")):
        adapter = TransformersTagger(model=model)
        adapter.prepare(Context(tmp_path))
        adapter.load(Context(tmp_path))
        logits.append(adapter._encode_words([toy_corpus.WORDS]).tolist())
    assert logits[0] == logits[1]
