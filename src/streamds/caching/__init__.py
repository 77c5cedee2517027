"""What `Dataset.cache` is made of: its stores, and how kept rows pass the ops below it."""
