"""Episodes played here, in worker processes or on a Ray cluster, with the same results."""
