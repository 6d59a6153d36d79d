"""Loggers, and sending Planish's notices and errors to them."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator

import planish

from ._types import Enum


class Severity(Enum):
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = range(5)


class ILogger:
    Severity = Severity
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity

    def log(self, severity: int, msg: str) -> None:
        raise NotImplementedError("a subclass of ILogger must define log()")


class Logger(ILogger):
    def __init__(self, min_severity: Severity = Severity.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: int, msg: str) -> None:
        if severity <= self.min_severity:
            stream = sys.stdout if severity >= Severity.INFO else sys.stderr
            print(f"[{time.strftime('%m/%d/%Y-%H:%M:%S')}] [TRT] [{'FEWIV'[severity]}] {msg}", file=stream)


@contextlib.contextmanager
def reporting_to(logger: ILogger) -> Iterator[None]:
    """This thread's notices go to the logger. So does a failure, which ends the block: TensorRT does not raise."""
    thread = threading.get_ident()

    def divert(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            logger.log(Severity.WARNING, record.getMessage())
        return record.thread != thread

    logging.getLogger("planish").addFilter(divert)
    try:
        yield
    except (planish.Error, ValueError) as error:
        logger.log(Severity.ERROR, str(error))
    finally:
        logging.getLogger("planish").removeFilter(divert)
