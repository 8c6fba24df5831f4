"""What every method works with: the job, and its instance, verifier, incumbent and monitor."""
