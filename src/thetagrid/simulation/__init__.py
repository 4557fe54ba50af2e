"""What every kind of simulated test needs: banks, examinees, scoring, random numbers and summaries."""
