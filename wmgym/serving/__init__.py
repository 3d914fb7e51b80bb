"""A simulated tool world, offered to programs that know nothing of wmgym."""
