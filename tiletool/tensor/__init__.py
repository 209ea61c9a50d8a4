"""What every layer above shares: a lazy tensor, its description, and views of it."""
