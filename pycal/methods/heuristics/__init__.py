"""The parts of methods that find policies."""
