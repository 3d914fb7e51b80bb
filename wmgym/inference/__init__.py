"""Greedy decoding of Llama networks in this process, with continuous batching, a KV cache and speculative decoding."""
