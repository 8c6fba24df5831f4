"""What every method works with: the instance, verification, the ledger and the watch."""
