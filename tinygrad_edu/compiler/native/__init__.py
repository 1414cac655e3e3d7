"""A training step as machine code.

`step` says what is compiled, `plan` lays it out in memory and groups it into loops, `kernels` and
`products` write those loops in vector instructions, and `loop` is the Numba function around them.
"""
