"""Item parameters from responses, by marginal maximum likelihood. `fit.calibrate` is the way in."""
