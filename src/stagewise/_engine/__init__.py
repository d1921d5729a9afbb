"""Fast forward passes and decoding: packing, the KV cache and chat text. Nothing here knows what a fact is."""
