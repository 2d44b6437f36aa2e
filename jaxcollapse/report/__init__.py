"""``jaxcollapse reproduce``: each result of the paper, checked by simulation, in one page."""
