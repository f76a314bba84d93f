"""The hybrid's Gibbs sampler: its state, hyperpriors, running means and checkpoints."""
