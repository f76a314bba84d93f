"""`two-stage`: retrievers select candidates, and gradient-boosted trees rerank them."""
