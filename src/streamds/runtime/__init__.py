"""Running a graph: stages, passes, queues and their supervisor."""
