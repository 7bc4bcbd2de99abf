"""The networks, their typed configuration, and the model directories that store them."""
