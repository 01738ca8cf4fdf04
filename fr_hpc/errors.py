"""Every error that frhpc raises on purpose, grouped by who has to act."""


class FrhpcError(Exception):
    """The base of all our errors. Its message names the cause and, where there is one, the fix."""


class UsageError(FrhpcError):
    """The call or its input is wrong, so trying again won't help. Commands exit with 2."""


class SettingsError(UsageError, ValueError):
    """A bad argument, job file or site profile."""


class InputError(UsageError, ValueError):
    """A file of records or documents that can't be read as meant."""


class StoreError(UsageError):
    """A store that is missing, damaged, too new, or made with another embedding model."""


class SchedulerError(FrhpcError):
    """A scheduler refused a command or didn't answer."""


class RunError(FrhpcError):
    """A run is not in a state that allows what was asked, such as gathering an unfinished one."""


class BackendError(FrhpcError):
    """A model can't be used, whatever the text. A worker stops and blames no record."""


class ServerError(BackendError):
    """A model server didn't start, or failed more often than it may be restarted."""


class ServerLostError(ServerError):
    """A server died while it had this request. A worker then tries the whole record again."""


class ProviderError(BackendError):
    """An LLM provider refused the key or the model, or stayed down through every retry."""


class TurnedAwayError(ProviderError):
    """The key, the model or the account was refused. Waiting won't help, so a run stops at once."""


class UntrustedError(BackendError):
    """A model gave wrong answers to known questions. A run stops, and withdraws its latest rows."""


class CheckError(FrhpcError):
    """This one text got no usable answer. In a run it becomes an error row.

    `reply` is what the model said, where it said anything.
    """

    def __init__(self, message: str, reply: str | None = None) -> None:
        super().__init__(message)
        self.reply = reply


class RequestError(CheckError):
    """A model refused this request, for example as too long."""


class FatalRequestError(RequestError):
    """This request kills its server, so no part of it should be sent again."""


class CutOffError(CheckError):
    """A reply ended at the token limit, so it is not the whole answer."""


class ExtractionError(CheckError):
    """No claims could be read from the model's reply."""


class JudgeError(CheckError):
    """No verdict could be read from the judge's reply."""


def first_error(error: BaseException) -> BaseException:
    """The error itself, or the first in a task group's."""
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
