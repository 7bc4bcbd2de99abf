"""Restores one photo: `create_plan` makes every decision, and `execute_plan` applies them."""
