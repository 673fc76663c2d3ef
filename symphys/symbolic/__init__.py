"""Expressions: the parser, the operator table, printing, compilation and derivations."""
