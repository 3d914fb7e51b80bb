"""The two domains of tau-bench (sierra-research/tau-bench, MIT; Yao et al., 2024)."""
