"""The in-process engine: greedy decoding of Llama networks, with ragged batches, drafts and a prefix cache."""
