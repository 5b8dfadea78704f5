"""Several skills as one: a step runner, and the pipeline, chain, parallel run and router that use it."""
