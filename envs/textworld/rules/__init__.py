"""The hand-written world model: TextWorld's games and Inform's parser, reimplemented in plain Python."""
