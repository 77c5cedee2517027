"""Where and how an op calls its functions: on threads, in processes, on an Executor or on Ray."""
