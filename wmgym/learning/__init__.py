"""Learning each tool of a world as a program, from its calls, replies and records.

`learner` alternates between `prober`, which gathers examples, and `tool`, which fits a program to one tool's examples.
Fitting works from two ends. `features` and `conditions` list what a program could read and test. `edits` and `values`
take the wanted change or reply apart, until each piece is a feature, a formula, a template or a selection.
"""
