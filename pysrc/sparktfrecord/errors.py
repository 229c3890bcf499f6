"""The errors and warnings that users see. R turns each class into a condition class."""


class TFRecordError(Exception):
    """The base of every error that sparktfrecord raises on purpose."""


class ArgumentError(TFRecordError, ValueError):
    """An argument has a value that cannot be used."""


class SchemaError(TFRecordError, ValueError):
    """A column's type is unsupported, or does not fit the data."""


class DataLossError(TFRecordError, ValueError):
    """Going on would change or drop a value."""


class LimitError(TFRecordError, ValueError):
    """The input is past a stated limit of size or nesting."""


class RecordError(TFRecordError, ValueError):
    """A file is damaged, or a record is not of the expected type."""


class ContentError(RecordError):
    """A value's bytes are not the image or the tensor that they should be."""

    def __init__(self, message: str, column: str = "", content: bytes = b"") -> None:
        super().__init__(message)
        self.column, self.content = column, content


class PathError(TFRecordError, OSError):
    """A path cannot be read or written."""


class PathExistsError(PathError, FileExistsError):
    """The path already holds data, and the save mode forbids changing it."""


class ModelError(TFRecordError, ValueError):
    """A model cannot be loaded or run."""


class ModelInputError(ModelError):
    """The model failed on a batch in a way that its values may have caused."""


class SetupError(TFRecordError, RuntimeError):
    """A library is missing or mismatched, on this machine or on an executor."""


class SparkJobError(TFRecordError, RuntimeError):
    """Spark failed for a reason outside this package."""


class TFRecordWarning(UserWarning):
    """Records were skipped on request, or a manifest could not be used."""
