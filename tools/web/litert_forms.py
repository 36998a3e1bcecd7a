"""The .tflite files that only the web's race needs. This runs with the side packages of LiteRT's converter.

python -m tools.web.litert_forms minilm OUT
python -m tools.web.litert_forms dynamic OUT FLOATS       int8 weights, and ranges found while running
python -m tools.web.litert_forms float_ends OUT CODES     LiteRT.js takes and gives no int8 tensors
"""

import copy
import sys
from typing import Any

TOKENS = 64


def minilm(path: str) -> None:
    import litert_torch
    import torch
    import transformers

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")

        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            return self.bert(input_ids, attention_mask).last_hidden_state

    example = {name: torch.ones(1, TOKENS, dtype=torch.int32) for name in ("input_ids", "attention_mask")}
    litert_torch.convert(Encoder().eval(), sample_kwargs=example).export(path)


def dynamic(path: str, floats: str) -> None:
    from ai_edge_quantizer import quantizer, recipe

    tool = quantizer.Quantizer(floats)
    tool.load_quantization_recipe(recipe.dynamic_wi8_afp32())
    tool.quantize().export_model(path)


def float_ends(path: str, codes: str) -> None:
    """For a model of one input and one output."""
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.tools import flatbuffer_utils

    model = flatbuffer_utils.read_model(codes)
    graph, signature = model.subgraphs[0], model.signatureDefs[0]

    def float_twin(index: int) -> int:
        twin = copy.copy(graph.tensors[index])
        twin.type, twin.quantization, twin.name = schema.TensorType.FLOAT32, None, twin.name + b"_float"
        graph.tensors.append(twin)
        return len(graph.tensors) - 1

    def operator(builtin: int, source: int, result: int) -> Any:
        code, made = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = builtin
        made.opcodeIndex, made.inputs, made.outputs = len(model.operatorCodes), [source], [result]
        model.operatorCodes.append(code)
        return made

    [first], [last] = graph.inputs, graph.outputs
    graph.inputs, graph.outputs = [float_twin(first)], [float_twin(last)]
    graph.operators.insert(0, operator(schema.BuiltinOperator.QUANTIZE, graph.inputs[0], first))
    graph.operators.append(operator(schema.BuiltinOperator.DEQUANTIZE, last, graph.outputs[0]))
    signature.inputs[0].tensorIndex, signature.outputs[0].tensorIndex = graph.inputs[0], graph.outputs[0]
    flatbuffer_utils.write_model(model, path)


if __name__ == "__main__":
    forms: dict[str, Any] = {"minilm": minilm, "dynamic": dynamic, "float_ends": float_ends}
    forms[sys.argv[1]](*sys.argv[2:])
