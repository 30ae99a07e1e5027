import pytest

from nlpbench_adapters.summarization.neural.attention_mask import AttentionMask
from nlpbench_adapters.summarization.neural.vocabulary import END, START
from tests.support import run_cli

torch = pytest.importorskip("torch")

from nlpbench_adapters.summarization.neural.transformer_network import MultiHeadAttention  # noqa: E402
from tests.adapters.summarization.random_networks import (  # noqa: E402
    TRANSFORMER_VARIANTS,
    build_attention_mask,
    build_network,
)

BLOCK_SIZE = 3
GAP_SIZE = 2
MEMORY_BLOCKS = 2
MAX_DISTANCE = 4
LENGTH = 29


def list_attended_positions(variant, query_position):
    """A reference for the attention mask, built from blocks as in Tensor2Tensor's documentation."""
    block_start = query_position - query_position % BLOCK_SIZE
    query_block = set(range(block_start, block_start + BLOCK_SIZE))
    strides = [count * (GAP_SIZE + BLOCK_SIZE) for count in range(1, MEMORY_BLOCKS + 1)]
    shifts = {
        "local": [-BLOCK_SIZE, BLOCK_SIZE],
        "local-masked": [-BLOCK_SIZE],
        "block-masked": [],
        "dilated": [sign * stride for stride in strides for sign in (-1, 1)],
        "dilated-masked": [-stride for stride in strides],
    }.get(variant, range(-LENGTH, LENGTH))
    positions = query_block | {position + shift for position in query_block for shift in shifts}
    end = query_position + 1 if "masked" in variant else LENGTH
    return sorted(position for position in positions if 0 <= position < end)


@pytest.mark.parametrize("variant", TRANSFORMER_VARIANTS)
@torch.no_grad()
def test_attention_matches_softmax_over_attended_positions(variant):
    torch.manual_seed(0)
    attention = MultiHeadAttention(8, 2, MAX_DISTANCE if variant == "relative" else 0)
    inputs = torch.randn(LENGTH, 8)
    queries = attention.query(inputs)
    keys, values = attention.key_and_value(inputs).chunk(2, -1)
    expected = torch.zeros(LENGTH, 8)
    for query_position in range(LENGTH):
        attended = list_attended_positions(variant, query_position)
        for head in (slice(0, 4), slice(4, 8)):
            head_keys, head_values = keys[attended, head], values[attended, head]
            if variant == "relative":
                distances = [position - query_position for position in attended]
                rows = [
                    max(-MAX_DISTANCE, min(MAX_DISTANCE, distance)) + MAX_DISTANCE for distance in distances
                ]
                head_keys = head_keys + attention.key_by_distance[rows]
                head_values = head_values + attention.value_by_distance[rows]
            weights = (head_keys @ queries[query_position, head] / 2).softmax(0)
            expected[query_position, head] = weights @ head_values
    positions = torch.arange(LENGTH)
    mask = AttentionMask(
        variant=variant,
        block_size=BLOCK_SIZE,
        gap_size=GAP_SIZE,
        memory_blocks=MEMORY_BLOCKS,
        hide_future=False,
    ).build_matrix(positions, positions, in_decoder=False)
    actual, _ = attention(inputs[None], attention.project_memory(inputs[None]), mask[None])
    assert torch.allclose(actual[0], attention.output(expected), atol=1e-5)


def compute_features(network, input_ids):
    state = network.encode_batch([[START, 4, 5, 6, END]], [[]])
    return network.decode(state, torch.tensor([[input_ids]]))[0][0]


@pytest.mark.parametrize("variant", TRANSFORMER_VARIANTS)
def test_cached_decoding_matches_uncached_decoding(variant):
    network = build_network(variant)
    input_ids = [START, 4, 7, 5, 8, 6, 4, 5]
    state = network.encode_batch([[START, 4, 5, 6, END]], [[]])
    for length, symbol in enumerate(input_ids, 1):
        step_features, _ = network.decode(state, torch.tensor([[[symbol]]]))
        assert torch.allclose(step_features[0, 0], compute_features(network, input_ids[:length])[-1])


@pytest.mark.parametrize("variant", TRANSFORMER_VARIANTS)
@pytest.mark.parametrize("hide_future", [False, True])
def test_decoder_is_causal_except_unmasked_local_and_dilated(variant, hide_future):
    network = build_network(variant)
    network.attention_mask = build_attention_mask(variant, hide_future=hide_future)
    first, second = (
        compute_features(network, [START, 4, 5, *suffix])[:3] for suffix in ([6, 7, 8], [8, 4, 4])
    )
    assert torch.allclose(first, second) != (variant in ("local", "dilated") and not hide_future)


def test_attention_command_plots_each_layer_and_head(project):
    pytest.importorskip("matplotlib")
    project.write("in.txt", "ann left $x^{\n" * 3)
    project.write("out.txt", "ann\n" * 3)
    project.write_suite("""
        [corpora.news]
        train = ["in.txt", "out.txt"]
        test = ["in.txt", "out.txt"]
        [systems.it]
        adapter = "transformer"
        corpora = ["news"]
        options = { width = 8, layers = 2, heads = 2, steps = 2 }
    """)
    result = run_cli("attention", "it", "ann left $x^{$", "--out=maps.svg")
    assert result.returncode == 0, result.stderr
    assert "Layer 2, head 2" in (project.directory / "maps.svg").read_text()
