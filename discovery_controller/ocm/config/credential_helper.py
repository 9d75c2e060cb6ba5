"""Runs `docker-credential-*` programs. Their output never reaches a message."""

import re
import subprocess
import threading
import time

import orjson

from discovery_controller.ocm.config.credentials import RegistryCredentials
from discovery_controller.ocm.errors import ConfigError

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_TIMEOUT_SECONDS = 60
# Long enough for a walk to ask once, and shorter than the life of any cloud's tokens.
_REMEMBER_SECONDS = 300


def is_helper_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


class CredentialHelper:
    def __init__(self, name: str) -> None:
        self._program = f"docker-credential-{name}"
        self._lock = threading.Lock()
        self._answers: dict[str, tuple[float, RegistryCredentials | None]] = {}

    def get(self, server: str) -> RegistryCredentials | None:
        """Return the stored account, if any, or raise `ConfigError`. Blocks."""
        with self._lock:
            if server not in self._answers or self._answers[server][0] < time.monotonic():
                credentials = self._ask(server)
                self._answers[server] = (time.monotonic() + _REMEMBER_SECONDS, credentials)
            return self._answers[server][1]

    def _ask(self, server: str) -> RegistryCredentials | None:
        try:
            result = subprocess.run(
                [self._program, "get"],
                input=server.encode(),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=_TIMEOUT_SECONDS,
                check=False,
            )
        except OSError as error:
            raise self._error(server, f"it cannot be started ({error.strerror})") from None
        except subprocess.TimeoutExpired:
            raise self._error(server, f"no answer within {_TIMEOUT_SECONDS} s") from None
        if result.returncode != 0:
            if b"credentials not found" in result.stdout:
                return None
            raise self._error(server, f"exit status {result.returncode}")
        try:
            answer = orjson.loads(result.stdout)
        except orjson.JSONDecodeError:
            answer = None
        match answer:
            case {"Username": "<token>", "Secret": str(token)}:
                return RegistryCredentials(refresh_token=token)
            case {"Username": str(username), "Secret": str(password)}:
                return RegistryCredentials(username, password) or None
        raise self._error(server, "its answer is not JSON with Username and Secret")

    def _error(self, server: str, problem: str) -> ConfigError:
        return ConfigError(f"the credential helper {self._program} failed for {server}: {problem}")
