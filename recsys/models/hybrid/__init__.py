"""The hybrid: Bayesian matrix factorization with an ordinal probit likelihood.

Imports point from `fitting` and `retrieval` to `prediction` to `sampling` to `kernels`. An entity is a user or an item,
and its counterparts are the items that it rated or the users who rated it. A row of `factors` holds an entity's bias
and then its latent factors, `dimension` values in all, followed by zeros up to a multiple of the SIMD width.
"""
