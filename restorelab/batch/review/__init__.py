"""A batch's photos before and after, as the Batch tab and the command's report show them."""
