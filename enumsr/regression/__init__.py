"""From a search to an answer: tidying, model choice and the estimator."""
