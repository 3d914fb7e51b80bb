"""Masked-diffusion world models, which fill in a reply block by block."""
