import json
import shutil

import pytest

from nlpbench_adapters.protocol import Context
from nlpbench_adapters.summarization.pretrained.adapter import Pretrained

transformers = pytest.importorskip("transformers")
CITIES = ["praha", "brno", "ostrava"]
PAIRS = [(f"we left {'today ' * size}for {city}", f"visit {city}") for city in CITIES for size in range(4)]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A T5 and a GPT-2 with random weights and 32 positions."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    words = ["<pad>", "</s>", "<unk>", "we", "left", "today", "for", "visit", "title", ":", "\n", *CITIES]
    shared_settings = {"vocab_size": len(words), "eos_token_id": 1}
    configs = {
        "t5": transformers.T5Config(
            **shared_settings,
            d_model=32,
            d_kv=16,
            d_ff=32,
            num_layers=1,
            num_heads=2,
            dropout_rate=0,
            decoder_start_token_id=0,
        ),
        "gpt2": transformers.GPT2Config(
            **shared_settings,
            n_embd=32,
            n_layer=1,
            n_head=2,
            n_positions=32,
            initializer_range=0.2,
            resid_pdrop=0,
            embd_pdrop=0,
            attn_pdrop=0,
            bos_token_id=1,
        ),
    }
    directories = {}
    for name, config in configs.items():
        directories[name] = str(tmp_path_factory.mktemp(name))
        backend = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "<unk>"))
        backend.pre_tokenizer = pre_tokenizers.Split(" ", "removed")
        if name == "t5":
            backend.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=backend, eos_token="</s>", pad_token="<pad>"
        )
        tokenizer.chat_template = "title {{ messages[0].content }} :"
        tokenizer.save_pretrained(directories[name])
        transformers.set_seed(0)
        model_class = (
            transformers.AutoModelForSeq2SeqLM if name == "t5" else transformers.AutoModelForCausalLM
        )
        model_class.from_config(config).save_pretrained(directories[name])
    return directories


@pytest.mark.parametrize("name", ["t5", "gpt2"])
def test_fine_tuned_model_learns_task_and_is_batch_invariant(models, tmp_path, name):
    options = {"fine_tune": True, "steps": 150, "max_epochs": 150, "learning_rate": 0.005, "patience": 10}
    adapter = Pretrained(
        models[name], "{text} title :", max_new_tokens=6, decoding={"num_beams": 2}, **options
    )
    # A causal model's summary excludes the second line of its output.
    second_line = " \n we" if name == "gpt2" else ""
    adapter.train([(text, summary + second_line) for text, summary in PAIRS], [], Context(tmp_path))
    adapter.load(Context(tmp_path))
    texts = [text for text, _ in PAIRS]
    expected = [summary for _, summary in PAIRS]
    assert adapter.predict(texts) == [adapter.predict([text])[0] for text in texts] == expected


@pytest.mark.parametrize("options", [{"prompt": "title {text} :"}, {"chat": True}])
def test_encode_prompt_truncates_text_and_keeps_template_suffix(models, tmp_path, options):
    adapter = Pretrained(models["gpt2"], max_new_tokens=27, **options)
    adapter.load(Context(tmp_path))
    generator = adapter._generator
    assert (
        generator.tokenizer.decode(generator.encode_prompt("we left today for brno"))
        == "title we left today :"
    )


def test_record_counts_truncated_inputs(models, project):
    lines = [{"text": text, "headline": summary} for text, summary in [*PAIRS[:2], ("we " * 99, "we")]]
    project.write("test.jsonl", "\n".join(map(json.dumps, lines)))
    options = f"{{ model = {json.dumps(models['gpt2'])}, max_new_tokens = 4 }}"
    project.write_suite(
        '[corpora.news]\ntest = "test.jsonl"\n'
        f'[systems.it]\nadapter = "pretrained"\ncorpora = ["news"]\noptions = {options}'
    )
    (record,) = project.run(only=["it"]).records
    assert record.system.facts["cut_inputs"] == 1, record.reason
    assert "1 of the 3 test inputs were cut to fit the model." in record.warnings


def test_facts_report_hub_commit(models, tmp_path, monkeypatch):
    commit = "0123456789" * 4
    repository = tmp_path / "hub/models--owner--tiny"
    shutil.copytree(models["gpt2"], repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for model, expected in (("owner/tiny", commit), (models["gpt2"], None)):
        adapter = Pretrained(model, max_new_tokens=4)
        adapter.load(Context(tmp_path))
        assert adapter.facts()["revision"] == expected


def test_pretrained_rejects_invalid_options_and_models(models, encoder, tmp_path):
    with pytest.raises(ValueError, match=r"prompt must contain the placeholder \{text\}"):
        Pretrained("any", "summarize:")
    with pytest.raises(ValueError, match="steps is a training option"):
        Pretrained("any", steps=5)
    with pytest.raises(ValueError, match="at most 28 for this model, not 30"):
        Pretrained(models["gpt2"], max_input_tokens=30, max_new_tokens=4).load(Context(tmp_path))
    with pytest.raises(ValueError, match="not a model that generates text"):
        Pretrained(encoder).load(Context(tmp_path))


def load_variant(source, directory, *, config=None, generation=None, tokenizer=None, **options):
    """Load a copy of the model in `source`, with each dictionary merged into the matching JSON file."""
    copy = shutil.copytree(source, directory / "copy", dirs_exist_ok=True)
    for name, changes in (
        ("config", config),
        ("generation_config", generation),
        ("tokenizer_config", tokenizer),
    ):
        path = copy / f"{name}.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | (changes or {})))
    adapter = Pretrained(str(copy), **options)
    adapter.load(Context(directory))
    return adapter


ONLY_WORDS = {"suppress_tokens": [0, 1, 2, 10]}
SUMMARIZATION = {"task_specific_params": {"summarization": {"prefix": "title : ", "max_length": 61}}}


@pytest.mark.parametrize(
    ("changes", "word_count"),
    [
        ({"config": SUMMARIZATION, "generation": ONLY_WORDS}, 60),
        ({"generation": ONLY_WORDS | {"max_length": 71}}, 70),
        (
            {
                "generation": {
                    "suppress_tokens": [0, 2, 10],
                    "max_length": 71,
                    "min_length": 71,
                    "forced_eos_token_id": 1,
                }
            },
            69,
        ),
        ({"config": SUMMARIZATION, "generation": ONLY_WORDS, "max_new_tokens": 5}, 5),
        ({"config": SUMMARIZATION, "generation": ONLY_WORDS, "decoding": {"max_length": 8}}, 7),
    ],
)
def test_output_limit_defaults_to_model_limit_and_truncations_are_counted(
    models, tmp_path, changes, word_count
):
    adapter = load_variant(models["t5"], tmp_path, **changes)
    assert [len(summary.split()) for summary in adapter.predict(["we left", "brno"])] == [word_count] * 2
    assert adapter.facts()["cut_outputs"] == 2


@pytest.mark.parametrize(
    ("options", "expected"), [({}, "title : we </s>"), ({"prompt": "{text}"}, "we </s>")]
)
def test_default_prompt_uses_task_prefix(models, tmp_path, options, expected):
    generator = load_variant(models["t5"], tmp_path, config=SUMMARIZATION, **options)._generator
    assert generator.tokenizer.decode(generator.encode_prompt("we")) == expected


def test_fine_tuned_model_gets_no_task_prefix(models, tmp_path):
    base = load_variant(models["t5"], tmp_path, config=SUMMARIZATION)
    shutil.copytree(base.model, tmp_path / "model")
    adapter = Pretrained(base.model, fine_tune=True)
    adapter.load(Context(tmp_path))
    assert adapter._generator.encode_prompt("we") == [3, 1]


def test_build_inputs_uses_pad_token_id_0(models, tmp_path):
    assert load_variant(models["t5"], tmp_path)._generator.build_inputs([[3], [3, 4]])["input_ids"][0, 1] == 0


@pytest.mark.parametrize("is_special", [False, True])
@pytest.mark.parametrize(
    ("prompt", "forced_output", "expected", "truncated_count"),
    [
        ("{text}", "<think> \n we \n </think> \n visit brno \n left", "visit brno", 0),
        ("{text} <think>", "we \n we </think> visit brno </s>", "visit brno", 0),
        ("{text}", "<think> we \n" + " we" * 9, "", 1),
        ("{text} <think>", "we" + " we" * 11, "", 1),
    ],
)
def test_predict_removes_reasoning_block(
    models, tmp_path, is_special, prompt, forced_output, expected, truncated_count
):
    tokenizer = transformers.AutoTokenizer.from_pretrained(models["gpt2"])
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=is_special)
    model = transformers.AutoModelForCausalLM.from_pretrained(models["gpt2"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    forced_ids = iter(tokenizer.convert_tokens_to_ids(forced_output.split(" ")))
    decoding = {"prefix_allowed_tokens_fn": lambda *_: [next(forced_ids)]}
    adapter = Pretrained(str(tmp_path), prompt, max_new_tokens=12, decoding=decoding)
    adapter.load(Context(tmp_path))
    assert adapter.predict(["we left"]) == [expected]
    assert adapter.facts()["cut_outputs"] == truncated_count


INHERITED_TASK = {"task_specific_params": {"summarization": {"min_length": 30, "max_length": 61}}}
ONLY_END = {"suppress_tokens": [0, 2, 10], "sequence_bias": [[[1], 1000.0]]}


@pytest.mark.parametrize(
    ("generation", "options", "word_count"),
    [
        (ONLY_END, {}, 29),
        (ONLY_END | {"min_length": 0}, {}, 0),
        (ONLY_END | {"min_new_tokens": 3}, {}, 3),
        (ONLY_END | {"max_length": 24}, {}, 0),
        (ONLY_WORDS | {"max_length": 20}, {}, 19),
        (ONLY_WORDS | {"max_new_tokens": 40}, {}, 40),
        (ONLY_END, {"max_new_tokens": 16}, 0),
        (ONLY_END | {"min_length": 56}, {"max_new_tokens": 16}, 0),
        (ONLY_END, {"max_new_tokens": 16, "decoding": {"min_length": 17}}, 16),
    ],
)
def test_generation_config_and_options_override_inherited_task(
    models, tmp_path, generation, options, word_count
):
    adapter = load_variant(models["t5"], tmp_path, config=INHERITED_TASK, generation=generation, **options)
    assert len(adapter.predict(["we left today"])[0].split()) == word_count
