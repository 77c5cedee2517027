"""Workers outside a stage's own threads: processes, a user's Executor, or Ray."""
