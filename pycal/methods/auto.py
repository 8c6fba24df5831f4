Auto=None
