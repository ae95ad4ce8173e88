"""Monte Carlo labels and the networks pre-trained on them."""
