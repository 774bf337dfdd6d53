"""Power and error by Monte Carlo, from drawn tallies or through the encoders."""
