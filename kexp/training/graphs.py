"""Telling whether two TensorFlow graphs compute alike."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any


def digest(graph: Any) -> str:
    """A hash of what a graph computes, blind to the names that Keras and TensorFlow number afresh."""
    functions = {function.signature.name: function for function in graph.library.function}

    def describe(nodes: Any, arguments: Any = (), results: Any = ()) -> Iterator[Any]:
        number = {item.name: position for position, item in enumerate((*arguments, *nodes))}

        def source(name: str) -> str:
            return re.sub(r"[^:^]+", lambda match: str(number[match[0]]), name, count=1)

        for node in nodes:
            data = [source(name) for name in node.input if not name.startswith("^")]
            yield node.op, data, sorted(source(name) for name in node.input if name.startswith("^"))
            for name, value in sorted(node.attr.items()):
                if (called := functions.get(value.func.name)) is not None:
                    outputs = [called.ret[output.name] for output in called.signature.output_arg]
                    yield list(describe(called.node_def, called.signature.input_arg, outputs))
                elif not name.startswith("_"):
                    yield name, value.SerializeToString(deterministic=True)
        yield [source(name) for name in results]

    return hashlib.sha256(repr(list(describe(graph.node))).encode()).hexdigest()
