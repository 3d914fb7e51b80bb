"""Speed and memory of the real engine, of wmgym, and of other runtimes on the same weights."""
