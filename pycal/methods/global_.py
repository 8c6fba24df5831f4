Global=None
