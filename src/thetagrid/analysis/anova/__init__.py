"""Analysis of variance with any between-subject and within-subject factors."""
