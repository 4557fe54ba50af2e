"""Summaries, ANOVA, plots and reports, from an xarray Dataset."""
