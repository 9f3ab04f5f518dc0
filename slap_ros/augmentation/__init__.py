"""The replay memory, and the batches that make its frames hard."""
