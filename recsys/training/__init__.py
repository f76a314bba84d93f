"""The Lightning trainer of GHRS's autoencoder, the neural models and users' own modules."""
