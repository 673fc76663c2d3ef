"""The compiled evaluator: a graph of arithmetic, its derivatives, and a machine that runs it."""
