"""The experiments and helpers behind the benchmarks. None of these files is run by itself."""
