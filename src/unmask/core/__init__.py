"""What every other layer speaks: models, parts, questions and errors."""
