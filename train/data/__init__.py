"""Downloads, derives, checks and reads the datasets."""
