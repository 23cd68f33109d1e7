"""Human review, as in the paper: do the controlled variants keep their original's meaning?"""
