"""Brink beside its Python peers. docs/benchmarks.md says what each row measures."""
