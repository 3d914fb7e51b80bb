"""Learned tool programs: their language, their file, and how they run. `wmgym.learning` finds them."""
