"""Converts an encoder to ONNX with int8 weights.

ONNX Runtime quantizes an activation tensor with a single scale, so a few outliers would lower XLM-R's F-score
by several points. The graph is therefore first rewritten into an equivalent one with smaller outliers.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import numpy_helper
from onnx.helper import make_node
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model

from nlpbench_adapters.common.hardware import can_int8_overflow
from nlpbench_adapters.ner.encoder.int8_matmul import compute_smoothing_factors
from nlpbench_adapters.ner.encoder.subword_tokenizer import WindowLayout
from nlpbench_adapters.ner.encoder.torch_backend import load_classifier


class _Logits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def _create_calibration_inputs(layout: WindowLayout, vocabulary_size: int) -> dict[str, Any]:
    """Random token IDs suffice, since layer normalization amplifies the same dimensions for any text."""
    random_ids = np.random.default_rng(0).integers(vocabulary_size, size=(16, min(32, layout.size))).tolist()
    ids = np.array([layout.prefix + row + layout.suffix for row in random_ids], dtype=np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def _find_matmuls_after_gelu(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    gelu_outputs = {node.output[0] for node in graph.node if node.op_type.endswith("Gelu")}
    return [node for node in graph.node if node.op_type == "MatMul" and node.input[0] in gelu_outputs]


def _rescale_tokens(graph: onnx.GraphProto) -> None:
    """Divide each token's GELU outputs by their maximum, and multiply the MatMul's output by it.

    These outputs have outliers at a few tokens, such as sentence-final punctuation, in dimensions that the
    calibration inputs do not reveal.
    """
    graph.initializer.append(numpy_helper.from_array(np.ones((), np.float32), "least_scale"))
    for index, node in enumerate(_find_matmuls_after_gelu(graph)):
        input_name, output_name = node.input[0], node.output[0]
        maximum, scale, inverse = f"largest_{index}", f"scale_{index}", f"inverse_{index}"
        node.input[0], node.output[0] = f"divided_{index}", f"product_{index}"
        for new_node in (
            make_node("ReduceMax", [input_name], [maximum], axes=[-1]),
            make_node("Max", [maximum, "least_scale"], [scale]),
            make_node("Reciprocal", [scale], [inverse]),
            make_node("Mul", [input_name, inverse], [node.input[0]]),
        ):
            graph.node.insert(list(graph.node).index(node), new_node)
        graph.node.insert(
            list(graph.node).index(node) + 1, make_node("Mul", [node.output[0], scale], [output_name])
        )


def _smooth_dimensions(model_path: str, calibration_inputs: dict[str, Any]) -> onnx.ModelProto:
    """Load the model, and scale outlier input dimensions into the weights, except in MatMuls after a GELU."""
    model = onnx.load(model_path, load_external_data=False)
    graph = model.graph
    excluded_weights = {node.input[1] for node in _find_matmuls_after_gelu(graph)}
    weights = {tensor.name: tensor for tensor in graph.initializer if tensor.name not in excluded_weights}
    matmuls = [
        node for node in graph.node if node.op_type in ("MatMul", "Attention") and node.input[1] in weights
    ]
    activation_names = list(dict.fromkeys(node.input[0] for node in matmuls))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in activation_names)
    onnx.save(model, f"{model_path}.probed")
    del graph.output[-len(activation_names) :]
    session = onnxruntime.InferenceSession(f"{model_path}.probed", providers=["CPUExecutionProvider"])
    samples = dict(zip(activation_names, session.run(activation_names, calibration_inputs), strict=True))
    del session
    onnx.load_external_data_for_model(model, str(Path(model_path).parent))

    factor_names: dict[str, str] = {}  # keyed by weight name, since layers may share a weight
    for index, node in enumerate(matmuls):
        input_name = node.input[0]
        weight = weights[node.input[1]]
        if weight.name not in factor_names:
            factor_names[weight.name] = f"factors_{index}"
            matrix = numpy_helper.to_array(weight)
            factors = compute_smoothing_factors(
                torch.tensor(matrix.T), torch.tensor(samples[input_name]).flatten(end_dim=-2)
            ).numpy()
            weight.CopyFrom(numpy_helper.from_array(matrix / factors[:, None], weight.name))
            graph.initializer.append(numpy_helper.from_array(factors, factor_names[weight.name]))
        node.input[0] = f"smoothed_{index}"
        scaling = make_node("Mul", [input_name, factor_names[weight.name]], [node.input[0]])
        graph.node.insert(list(graph.node).index(node), scaling)
    return model


def export_int8(source: str, layout: WindowLayout, output_path: Path) -> None:
    # ONNX Runtime recognizes the graph of eager attention and replaces it with a fused kernel.
    model = load_classifier(source, attn_implementation="eager", dtype=torch.float32)
    example_mask = torch.tensor([[1, 1, 1], [1, 1, 0]])
    input_names = ["input_ids", "attention_mask"]
    with tempfile.TemporaryDirectory(dir=output_path.parent) as temporary_directory:
        exported_path = str(Path(temporary_directory, "plain.onnx"))
        fused_path = str(Path(temporary_directory, "fused.onnx"))
        torch.onnx.export(
            _Logits(model).eval(),
            (example_mask * 5, example_mask),
            exported_path,
            input_names=input_names,
            output_names=["logits"],
            dynamic_axes={name: {0: "batch", 1: "pieces"} for name in [*input_names, "logits"]},
            opset_version=17,
            dynamo=False,  # deprecated, but ONNX Runtime cannot fuse attention in the new exporter's graphs
        )
        optimize_model(
            exported_path,
            "bert",
            num_heads=getattr(model.config, "num_attention_heads", 0),
            hidden_size=getattr(model.config, "hidden_size", 0),
            opt_level=0,
        ).save_model_to_file(fused_path, use_external_data_format=True)
        calibration_inputs = _create_calibration_inputs(layout, model.config.vocab_size)
        del model  # large encoders would otherwise be in memory three times
        smoothed_model = _smooth_dimensions(fused_path, calibration_inputs)
        _rescale_tokens(smoothed_model.graph)
        quantize_dynamic(
            smoothed_model,
            output_path,
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=can_int8_overflow(),
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
