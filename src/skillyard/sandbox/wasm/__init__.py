"""WASM skills. Only a worker process imports wasmtime, and it makes a fresh instance for each call.

A thread would be no quicker, and could not be ended while its guest sleeps, waits on a file or compiles.
"""
