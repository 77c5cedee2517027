"""torch's DataLoader on our engine. Each module here imports torch, except `node`."""
