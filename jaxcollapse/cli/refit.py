"""``jaxcollapse refit``."""
