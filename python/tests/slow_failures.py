from . import forked_failures


class DeepFailureTest(forked_failures.FailureTest):
    """It fails each function below an entry point too."""

    @staticmethod
    def is_wanted(caller):
        return forked_failures.is_guarded()
