"""What a pipeline is before it runs: nodes, how their rows relate, and requests for rows."""
