"""Keeps a model's latest forecast at hand, without making its user wait for the server."""

import math
import os
import threading
import time
from typing import Any

from brink import modelfile
from brink.client import Model
from brink.errors import BrinkError
from brink.forecast import Forecast
from brink.problems import Problems

_REFRESH_SECONDS = 1.0
_WITHDRAWN = ("unknown_model", "unsuited_log")  # the server is well, and no longer answers with any forecast


class Latest:
    """Asks in a thread that lasts for one request, and only while it is in use. So there is nothing to close."""

    def __init__(self, model: Model, timeout: float) -> None:
        modelfile.runtime()  # so that the import does not count against the timeout
        self._model, self._timeout = model, timeout
        self._forecast: Forecast | None = None
        self._problems = Problems()
        self._due = -math.inf
        self._asking_in: int | None = None  # the process whose request is under way

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_due": -math.inf, "_asking_in": None}

    def get(self) -> Forecast | None:
        """Return the latest forecast that has come. Only the first call waits, for at most the timeout."""
        if time.monotonic() >= self._due:
            self._ask()
        return self._forecast

    def _ask(self) -> None:
        is_first, self._due = self._due == -math.inf, time.monotonic() + _REFRESH_SECONDS
        if self._asking_in == os.getpid():
            return
        self._asking_in = os.getpid()
        request = threading.Thread(target=self._fetch, name="brink-forecast", daemon=True)
        request.start()
        if is_first and self._forecast is None:
            request.join(min(self._timeout, threading.TIMEOUT_MAX))
            if request.is_alive():
                self._report("the server did not answer within timeout=")

    def _fetch(self) -> None:
        try:
            self._forecast = self._model.forecast()
        except Exception as error:  # nothing here may end training
            if isinstance(error, BrinkError) and error.code in _WITHDRAWN:
                self._forecast = None
            self._report(error)
        finally:
            self._asking_in = None

    def _report(self, cause: object) -> None:
        if self._forecast is None:
            self._problems.report("none", f"there is no forecast, so the risk reads as infinity: {cause}")
        else:
            self._problems.report("old", f"the forecast cannot be refreshed, so the last one stays in use: {cause}")
