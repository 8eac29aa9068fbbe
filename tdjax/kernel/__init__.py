"""A compiler from plain JAX functions of one run to one loop over many, for a CPU or a GPU.

`loop.py` says what a loop is, and `call.py` runs one. This folder imports nothing else of tdjax.
"""
