"""What every method works with: the instance, verification, the incumbent and the watch."""
