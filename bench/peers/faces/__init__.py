"""Benchmarks the face pipeline against YuNet. Run `python -m bench.peers.faces` at the repository's root."""
