"""`replay fit`: a sweep, a pick and a checkout, with an estimate from the folds."""
