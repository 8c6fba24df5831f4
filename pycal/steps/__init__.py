"""What methods are made of. Each step takes a job, and offers policies or proves a bound."""
