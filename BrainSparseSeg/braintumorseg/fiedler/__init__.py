"""Outlining by Fiedler-vector clustering. Not named `spectral`: that would hide the verb `bts.spectral`."""
