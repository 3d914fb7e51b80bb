"""TextWorld: generated text adventures (Côté et al., 2018)."""
