"""One Markov decision process, or a stack of them, on arrays."""
