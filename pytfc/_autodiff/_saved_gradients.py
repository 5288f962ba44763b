"""Makes the custom gradients that a SavedModel holds count.

TensorFlow marks an IdentityN with a name. The library registers a function under that name, and the object
graph tells what the function closes over. Here each such node gets the form that gradients.h describes.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator, Sequence

from pytfc._binding import _proto
from pytfc._binding._proto import Message
from pytfc._eager._dispatch import find_op

_MARK = "_gradient_op_type"


class _Body:
    """A FunctionDef, in which a tensor is an argument's name or NODE:OUTPUT:INDEX."""

    def __init__(self, function_def: bytes) -> None:
        function = _proto.decode("FunctionDef", function_def)
        self.name: str = function["signature"]["name"]
        self.arguments: list[Message] = function["signature"].get("input_arg", [])
        self.nodes: dict[str, Message] = {node["name"]: node for node in function.get("node_def", ())}

    def tensor(self, name: str) -> str | None:
        """From a name as graphs have them, NODE:INDEX."""
        node_name, _, digits = name.partition(":")
        if any(argument["name"] == node_name for argument in self.arguments):
            return node_name
        node, index = self.nodes[node_name], int(digits)
        for output in find_op(node["op"])._signature.outputs:
            count = 1
            if output.number_attr:
                count = node["attr"][output.number_attr]["i"]
            elif output.type_list_attr:
                count = len(node["attr"][output.type_list_attr]["list"].get("type", ()))
            if index < count:
                return f"{node_name}:{output.name}:{index}"
            index -= count
        return None

    def argument_for(self, wanted: object, given: Sequence[object]) -> str | None:
        """Searches from the end, since whatever a function closes over comes last among its arguments."""
        pairs = zip(reversed(given), reversed(self.arguments), strict=False)
        return next((argument["name"] for value, argument in pairs if value == wanted), None)

    def calls_of(self, callee: str) -> Iterator[list[str]]:
        """The tensors that each call, branch or loop gives it."""
        for node in self.nodes.values():
            for attr in node.get("attr", {}).values():
                references = [attr.get("func", {}), *attr.get("list", {}).get("func", ())]
                if any(reference.get("name") == callee for reference in references):
                    yield _data_inputs(node)[node["op"].endswith(("If", "Case")) :]

    def leads_to(self, node_name: str, tensors: set[str]) -> bool:
        seen, pending = set(), list(tensors)
        while pending:
            name = pending.pop().lstrip("^").partition(":")[0]
            if name in self.nodes and name not in seen:
                seen.add(name)
                pending += self.nodes[name].get("input", ())
        return node_name in seen


def _data_inputs(node: Message) -> list[str]:
    return [name for name in node.get("input", ()) if not name.startswith("^")]


class SavedGradients:
    def __init__(self, library: Message, objects: Message) -> None:
        self._definitions: list[bytes] = library.get("function", [])
        self._objects: list[Message] = objects.get("nodes", [])
        self._saved: dict[str, Message] = objects.get("concrete_functions", {})
        self._gradients = {
            entry.get("registered_op_type", "").encode(): entry.get("gradient_func")
            for entry in library["registered_gradients"]
        }
        self._bodies: dict[int, _Body] = {}

    @functools.cached_property
    def _signatures(self) -> dict[str, Message]:
        heads = (_proto.decode("FunctionHead", definition)["signature"] for definition in self._definitions)
        return {head["name"]: head for head in heads}

    def _mentioning(self, name: str) -> Iterator[_Body]:
        for index, definition in enumerate(self._definitions):
            if name.encode() in definition:
                if index not in self._bodies:
                    self._bodies[index] = _Body(definition)
                yield self._bodies[index]

    def _tensor_of(self, number: int, body: _Body, callees: tuple[str, ...] = ()) -> str | None:
        """What an object is called in a body. It may come from a caller, through the arguments."""
        captured = self._objects[number].get("captured_tensor", {})
        if captured.get("concrete_function") == body.name:
            return body.tensor(captured["name"])
        if name := body.argument_for(number, (self._saved.get(body.name) or {}).get("bound_inputs", [])):
            return name
        for caller in self._mentioning(body.name) if body.name not in callees else ():
            for given in caller.calls_of(body.name):
                outer = self._tensor_of(number, caller, (*callees, body.name))
                if name := body.argument_for(outer, given):
                    return name
        return None

    def _attach(self, node: Message, gradient: str, body: _Body) -> bool:
        saved, inputs, types = self._saved[gradient], _data_inputs(node), node["attr"]["T"]["list"]["type"]
        signature = saved["output_signature"]
        results = (signature.get("list_value") or signature["tuple_value"])["values"]
        sources = [index for index, result in enumerate(results) if "none_value" not in result]
        found = [self._tensor_of(number, body) for number in saved.get("bound_inputs", ())]
        captures = [name for name in found if name]
        if (
            captures != found
            or any("tensor_spec_value" not in results[index] for index in sources)
            or body.leads_to(node["name"], set(captures) - set(inputs))
        ):
            return False
        arguments = self._signatures[gradient]["input_arg"]
        added_types = [types[index] for index in sources] + [a["type"] for a in arguments[len(inputs) :]]
        node["input"][len(inputs) : len(inputs)] = [inputs[index] for index in sources] + captures
        node.pop("experimental_type", None)
        node["attr"] = {
            "T": {"list": {"type": types + added_types}},
            "_custom_gradient": {"func": {"name": gradient}},
            "_custom_gradient_sizes": {"list": {"i": [len(inputs), len(sources)]}},
        }
        return True

    def attached(self, function_def: bytes) -> bytes:
        """The same function, with the gradients on its nodes."""
        if _MARK.encode() not in function_def:
            return function_def
        body = _Body(function_def)

        def edit_node(data: bytes) -> bytes:
            if _MARK.encode() not in data:
                return data
            node = body.nodes[_proto.decode("NodeDef", data)["name"]]
            gradient = self._gradients.get(node["attr"].get(_MARK, {}).get("s"))
            if gradient is None or node["op"] != "IdentityN":
                return data
            try:
                if self._attach(node, gradient, body):
                    return _proto.encode("NodeDef", node)
                reason = "it is sparse, or needs a tensor that the op cannot take"
            except (LookupError, AttributeError, ValueError):
                reason = "the model describes it wrongly"
            message = f"The custom gradient of {node['name']!r} in {body.name!r} is not used: {reason}"
            warnings.warn(f"{message}. Its ops will be differentiated as they are.", stacklevel=1)
            return data

        return _proto.edit(function_def, {3: edit_node})
