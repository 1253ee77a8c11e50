"""A model's density and gradient as machine code, in a fraction of a second.

Numba takes ten seconds or more over a small regression, since it infers types and writes code for
arrays of any shape. Once the data are given, every shape is known and most graphs are a few plain
loops. `lowering` finds those loops, `loops` writes them for LLVM, and `program` checks the result.
"""
