"""Small bugs to fix, in the shell of Terminal."""
