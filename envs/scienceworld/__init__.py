"""ScienceWorld: elementary science experiments in text (Wang et al., 2022)."""
