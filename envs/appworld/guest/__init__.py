"""Programs for AppWorld's Python environment, whose dependencies conflict with wmgym's. They are run by path."""
