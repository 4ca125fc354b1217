"""Mean gradients over a sharded batch, and the optimisers that follow them."""
