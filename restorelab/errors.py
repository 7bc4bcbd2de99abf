"""Exceptions whose messages are shown to the user."""


class RestoreLabError(Exception):
    """The base class of errors that are reported in one line, without a traceback."""


class PhotoError(RestoreLabError):
    """A photo cannot be read, used or written."""


class ModelError(RestoreLabError):
    """A model is unknown, or its files are missing or corrupt."""


class SettingError(RestoreLabError):
    """An option has an invalid value."""
