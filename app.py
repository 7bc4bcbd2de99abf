"""The entry point for Hugging Face Spaces and `make run`."""

from restorelab.__main__ import main

if __name__ == "__main__":
    main(["app"])
