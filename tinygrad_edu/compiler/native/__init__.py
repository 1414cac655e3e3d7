"""A training step as machine code.

`step` says what is compiled, `fusion` groups it into loops, and `plan` lays it out in memory.
`kernels` and `products` write the loops in vector instructions, `loop` is the Numba function around
them, and `machine` runs it.
"""
