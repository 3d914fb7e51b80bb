"""Chat models, served or in process, as world models, agents and grounding all use them."""
