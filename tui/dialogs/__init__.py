"""Modal screens, which open over a main screen."""
