"""The smallest model with state: it adds its input to a total, and gives the total."""

import numpy as np

import cases
from builder import Graph, Tensor, schema


def total_in(graph: Graph) -> Tensor:
    handle = graph.tensor((), "RESOURCE")
    graph.op("VAR_HANDLE", [], [handle], schema.VarHandleOptionsT("", "total"))
    return handle


def running_sum() -> cases.Case:
    graph = Graph()
    start = graph.subgraph()
    start.op("ASSIGN_VARIABLE", [total_in(start), start.constant(np.zeros(1, np.float32))], [])
    graph.op("CALL_ONCE", [], [], schema.CallOnceOptionsT(start.index))
    x, total = graph.input([1], np.float32), total_in(graph)
    before, after = (graph.tensor([1], np.float32) for _ in range(2))
    graph.op("READ_VARIABLE", [total], [before])
    graph.op("ADD", [before, x], [after], schema.AddOptionsT())
    graph.op("ASSIGN_VARIABLE", [total, after], [])
    return cases.Case("running_sum", graph.build([after]), [np.ones((3, 1), np.float32)])


if __name__ == "__main__":
    cases.main([running_sum()])
