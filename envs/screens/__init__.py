"""Android and OS: a phone and a desktop, with screens as text."""
