"""wmgym in the shapes of other projects. Each needs the extra of its name."""
