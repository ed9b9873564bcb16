"""A model's answers for a data set, which `audit`, `review` and its sections share."""
