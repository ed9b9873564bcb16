"""The tests of an audit, one a file. `TESTS` in the package above lists them."""
