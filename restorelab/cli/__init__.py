"""The `restore`, `analyse` and `figures` commands."""
