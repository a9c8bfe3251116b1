"""Builds the shipped ONNX graphs of DINOv2 and of its two heads, which contain no weights.

Run this module after changing one of the networks. `_models.dino_inference` supplies the weights.
"""

from collections.abc import Collection, Mapping

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from colorsal._models import dino_inference, hub, subject
from colorsal._models.apnet.network import FixationHead
from colorsal._models.backbones.preprocessing import DINO_PATCH_SIZE, IMAGENET_MEAN, IMAGENET_STD
from colorsal._models.dino_inference import ARCHITECTURE
from colorsal._models.subject.network import DinoHead
from colorsal._training.onnx_export import trace_module
from colorsal._util.types import Array

_WIDTH, _LAYER_COUNT = ARCHITECTURE["hidden_size"], ARCHITECTURE["num_hidden_layers"]


def build_backbone_graph(weights: Mapping[str, Array]) -> onnx.ModelProto:
    """Return the equivalent of `Dino`, from uint8 (1, H, W, 3) to features (1, C, h, w).

    The second input is the position embedding (C / 3, h, w). `weights` supply only the shapes.
    """

    def add_constant(value: Array) -> str:
        name = f"constant_{len(initializers)}"
        initializers[name] = value
        return name

    def add_node(operator: str, *inputs: str | Array, **attributes: object) -> str:
        names = [value if isinstance(value, str) else add_constant(value) for value in inputs]
        output = f"{operator}_{len(nodes)}"
        nodes.append(onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def add_linear(tokens: str, name: str) -> str:
        inputs = tokens, f"{name}.weight", f"{name}.scale", "", f"{name}.bias"
        return add_node("DynamicQuantizeMatMul", *inputs, domain="com.microsoft")

    def add_layer_norm(tokens: str, name: str) -> str:
        inputs = tokens, f"{name}.weight", f"{name}.bias"
        return add_node("LayerNormalization", *inputs, epsilon=ARCHITECTURE["layer_norm_eps"])

    def add_transformer_layer(tokens: str, prefix: str) -> str:
        normalized = add_layer_norm(tokens, f"{prefix}.norm1")
        attended = add_node(
            "MultiHeadAttention",
            *(
                add_linear(normalized, f"{prefix}.attention.attention.{name}")
                for name in ("query", "key", "value")
            ),
            domain="com.microsoft",
            num_heads=ARCHITECTURE["num_attention_heads"],
        )
        tokens = add_node("Add", tokens, add_linear(attended, f"{prefix}.attention.output.dense"))
        hidden = add_linear(add_layer_norm(tokens, f"{prefix}.norm2"), f"{prefix}.mlp.fc1")
        return add_node("Add", tokens, add_linear(add_node("Gelu", hidden), f"{prefix}.mlp.fc2"))

    nodes: list[onnx.NodeProto] = []
    initializers = dict(weights)
    mean, std = (255 * np.array(values, np.float32) for values in (IMAGENET_MEAN, IMAGENET_STD))
    images = add_node("Cast", "images", to=onnx.TensorProto.FLOAT)
    images = add_node("Div", add_node("Sub", images, mean), std)
    patches = add_node(
        "Conv",
        add_node("Transpose", images, perm=[0, 3, 1, 2]),
        *(f"embeddings.patch_embeddings.projection.{name}" for name in ("weight", "bias")),
        strides=[DINO_PATCH_SIZE] * 2,
    )
    tokens = add_node("Reshape", add_node("Add", patches, "positions"), np.array([1, _WIDTH, -1]))
    tokens = add_node("Transpose", tokens, perm=[0, 2, 1])
    states = [add_node("Concat", "class_token", tokens, axis=1)]
    for index in range(_LAYER_COUNT):
        states.append(add_transformer_layer(states[-1], f"encoder.layer.{index}"))

    selected_states = (states[_LAYER_COUNT * quarters // 4] for quarters in (2, 3, 4))
    unit_scale = np.ones(_WIDTH, np.float32)
    outputs = (add_node("LayerNormalization", state, unit_scale) for state in selected_states)
    tokens = add_node("Concat", *outputs, axis=2)
    tokens = add_node("Slice", tokens, np.array([1]), np.array([2**31]), np.array([1]))
    shape = add_node("Concat", np.array([1, -1]), add_node("Shape", patches, start=2), axis=0)
    features = add_node("Reshape", add_node("Transpose", tokens, perm=[0, 2, 1]), shape)

    graph = onnx.helper.make_graph(
        nodes,
        "dinov2",
        [
            onnx.helper.make_tensor_value_info("images", onnx.TensorProto.UINT8, [1, "H", "W", 3]),
            onnx.helper.make_tensor_value_info("positions", onnx.TensorProto.FLOAT, None),
        ],
        [onnx.helper.make_tensor_value_info(features, onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in initializers.items()],
    )
    opsets = [onnx.helper.make_opsetid("", 20), onnx.helper.make_opsetid("com.microsoft", 1)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=9)
    return _strip_weights(model, weights)


def build_head_graph(model_name: str) -> onnx.ModelProto:
    """Return a graph from DINOv2 features to logits, with initializers named as in a checkpoint."""
    grid_size, side_length = subject.DINO_GRID_SIZE, subject.DETAIL_SIDE_LENGTH
    inputs = {"features": torch.zeros(1, 3 * _WIDTH, grid_size, grid_size)}
    if model_name == subject.DINO_MODEL_NAME:
        head, dynamic_axes = DinoHead(3 * _WIDTH), {}
        head.detail.freeze_stages(head.DETAIL_STAGE_COUNT)
        inputs["images"] = torch.zeros(1, side_length, side_length, 3)
    else:
        head, dynamic_axes = torch.nn.Sequential(), {"features": {2: "height", 3: "width"}}
        head.add_module("head", FixationHead(3 * _WIDTH, gated=True, deep=True))
    return _strip_weights(trace_module(head, inputs, ["logits"], dynamic_axes), head.state_dict())


def _strip_weights(model: onnx.ModelProto, names: Collection[str]) -> onnx.ModelProto:
    for initializer in model.graph.initializer:
        if initializer.name in names:
            initializer.ClearField("raw_data")
            initializer.data_location = onnx.TensorProto.EXTERNAL
            initializer.external_data.add(key="location", value="supplied-at-load-time")
    return model


if __name__ == "__main__":
    _weights = dino_inference.load_backbone_weights(hub.download_backbone(hub.DINO)).initializers
    _graphs = {name: build_head_graph(name) for name in (subject.DINO_MODEL_NAME, "apnet-dino")}
    for _name, _graph in (_graphs | {"dinov2": build_backbone_graph(_weights)}).items():
        dino_inference.get_graph_path(_name).write_bytes(_graph.SerializeToString())
