"""Just enough of an array library to write an ONNX graph as arithmetic."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 18


class Graph:
    def __init__(self) -> None:
        self.proto = onnx.GraphProto(name="farcast")

    def input(self, name: str, shape: list[int | str], whole: bool = False) -> "Value":
        if name not in [given.name for given in self.proto.input]:
            kind = onnx.TensorProto.INT64 if whole else onnx.TensorProto.FLOAT
            self.proto.input.append(helper.make_tensor_value_info(name, kind, shape))
        return Value(self, name)

    def output(self, name: str, value: "Value", shape: list[int | str]) -> None:
        self.proto.node.append(helper.make_node("Identity", [value.name], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))

    def constant(self, values: Any) -> "Value":
        """Floats become float32, and whole numbers int64."""
        if isinstance(values, Value):
            return values
        array, name = np.asarray(values), f"constant{len(self.proto.initializer)}"
        dtype = {"f": np.float32, "b": np.bool_}.get(array.dtype.kind, np.int64)
        self.proto.initializer.append(numpy_helper.from_array(array.astype(dtype), name))
        return Value(self, name)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> "Value":
        names, name = [self.constant(value).name for value in inputs], f"value{len(self.proto.node)}"
        self.proto.node.append(helper.make_node(kind, names, [name], **attributes))
        return Value(self, name)

    def include(self, model: onnx.ModelProto, inputs: dict[str, "Value"]) -> list["Value"]:
        """Wire in another model's graph. Gives its outputs."""
        prefix = f"net{len(self.proto.node)}/"
        inner = onnx.compose.add_prefix_graph(model.graph, prefix)
        for given in inner.input:
            source = inputs[given.name.removeprefix(prefix)]
            self.proto.node.append(helper.make_node("Identity", [source.name], [given.name]))
        for node in inner.node:
            del node.metadata_props[:]  # the exporter's stack traces, which name the user's folders
        self.proto.node.extend(inner.node)
        self.proto.initializer.extend(inner.initializer)
        return [Value(self, output.name) for output in inner.output]

    def model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        used = {name for node in self.proto.node for name in node.input}
        needed = [constant for constant in self.proto.initializer if constant.name in used]
        del self.proto.initializer[:]
        self.proto.initializer.extend(needed)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(self.proto, opset_imports=opsets, ir_version=9, producer_name="farcast")
        helper.set_model_props(model, metadata)
        return model


class Value:
    __array_ufunc__ = None  # so that `array * value` comes here

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def to(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        """Apply an ONNX operator, with this as its first input."""
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.to("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.to("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.to("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.to("Div", other)

    def __mod__(self, other: Any) -> "Value":
        return self.to("Mod", other)

    def __floordiv__(self, other: Any) -> "Value":
        return (self - self % other) / other

    def __matmul__(self, other: Any) -> "Value":
        return self.to("MatMul", other)

    def __getitem__(self, steps: slice) -> "Value":
        """A slice of axis 1."""
        return self.to("Slice", [steps.start or 0], [2**62 if steps.stop is None else steps.stop], [1])

    def reduce(self, kind: str, axis: int = 1, keep: bool = True) -> "Value":
        return self.to(f"Reduce{kind}", [axis], keepdims=int(keep))

    def std(self) -> "Value":
        centred = self - self.reduce("Mean")
        return (centred * centred).reduce("Mean").to("Sqrt")

    def reshape(self, *shape: int) -> "Value":
        return self.to("Reshape", list(shape))

    def float(self) -> "Value":
        return self.to("Cast", to=onnx.TensorProto.FLOAT)

    def positive_or(self, other: Any) -> "Value":
        return self.to("Greater", 0.0).to("Where", self, other)

    def pick(self, table: Any) -> "Value":
        """The rows of a table at these whole numbers."""
        return self.graph.op("Gather", table, self)
