"""Code that the benchmarks share: inputs, baselines, a server and measurement."""
