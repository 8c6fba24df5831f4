"""The parts of methods that prove lower bounds."""
