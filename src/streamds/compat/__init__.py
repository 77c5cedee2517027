"""What serves programs and files that were made for MindSpore."""
