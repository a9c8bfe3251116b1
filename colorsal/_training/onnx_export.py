"""Conversion between torch modules and ONNX graphs."""

import copy
import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from colorsal._models import subject
from colorsal._models.cache import FileVersion
from colorsal._models.layers import fold_batch_norms
from colorsal._models.subject.network import SubjectNetwork
from colorsal._models.subject.predictor import load_session

_FLOAT16_SUFFIX = ".half"  # of each weight's initializer name


class _InferenceWrapper(torch.nn.Module):
    def __init__(self, network: SubjectNetwork, face_head: torch.nn.Module | None) -> None:
        super().__init__()
        self.network, self.face_head = network, face_head

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = self.network(images.float())
        if self.face_head is None:
            return outputs.subject, outputs.gaze
        return outputs.subject, outputs.gaze, self.face_head(*outputs.join_face_features())


def export_subject_network(
    network: SubjectNetwork, face_head: torch.nn.Module | None = None
) -> onnx.ModelProto:
    wrapper = copy.deepcopy(_InferenceWrapper(network, face_head)).cpu()
    fold_batch_norms(wrapper)
    model = trace_module(
        wrapper,
        {subject.INPUT_NAME: torch.zeros(2, 96, 96, 3, dtype=torch.uint8)},
        [*subject.OUTPUT_NAMES, subject.FACE_OUTPUT_NAME] if face_head else subject.OUTPUT_NAMES,
        {subject.INPUT_NAME: {0: "count", 1: "size", 2: "size"}},
    )
    weight_names = set(wrapper.state_dict())
    for initializer in model.graph.initializer:
        if (name := initializer.name) in weight_names:
            # Store float16. ONNX Runtime folds the cast to float32 at load time.
            values = np.asarray_chkfinite(numpy_helper.to_array(initializer).astype(np.float16))
            initializer.CopyFrom(numpy_helper.from_array(values, name + _FLOAT16_SUFFIX))
            cast = onnx.helper.make_node(
                "Cast", [initializer.name], [name], to=onnx.TensorProto.FLOAT
            )
            model.graph.node.insert(0, cast)
    return model


def load_subject_network(path: Path) -> SubjectNetwork:
    """Return the network with folded batch norms, and without the face head."""
    load_session(FileVersion.from_path(path), 96, False)  # validates the file
    initializers = onnx.load_from_string(path.read_bytes()).graph.initializer
    weights = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in initializers}
    network = SubjectNetwork()
    fold_batch_norms(network)
    network.load_state_dict(
        {key: weights[f"network.{key}{_FLOAT16_SUFFIX}"] for key in network.state_dict()}
    )
    return network


def trace_module(
    module: torch.nn.Module,
    inputs: Mapping[str, torch.Tensor],
    output_names: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]],
) -> onnx.ModelProto:
    """Return a graph whose initializers are named by their `state_dict` keys."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch recommends its dynamo exporter, which is 10× slower
        torch.onnx.export(
            module.eval().requires_grad_(False),
            tuple(inputs.values()),
            buffer,
            dynamo=False,
            opset_version=17,
            do_constant_folding=False,  # preserves the initializer names
            keep_initializers_as_inputs=True,  # prevents deduplication of equal initializers
            input_names=list(inputs),
            output_names=list(output_names),
            dynamic_axes=dynamic_axes,
        )
    model = onnx.load_from_string(buffer.getvalue())
    del model.graph.input[len(inputs) :]
    for node in model.graph.node:
        node.ClearField("doc_string")  # contains local source paths
    return model
