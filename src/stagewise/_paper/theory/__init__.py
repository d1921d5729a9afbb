"""The paper's one-layer model, as reconstructed in docs/theory.md."""
