from restorelab.errors import RestoreLabError


class TrainingError(RestoreLabError):
    """A recipe, dataset or checkpoint cannot be used."""
