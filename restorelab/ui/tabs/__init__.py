"""The page's tabs, and the panels that only one of them uses."""
