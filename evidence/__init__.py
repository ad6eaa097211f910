"""Pure functions over what the archive returns: no network, disk or Hermes."""
