"""The client's end of `fleet web`, on a free port of the loopback."""

import json
from collections.abc import Generator
from http.client import HTTPConnection, HTTPResponse
from typing import Any
from urllib.parse import urlsplit

from benchmarks.observer import PATIENCE, Failure, until
from benchmarks.place import Place


class Dashboard:
    def __init__(self, place: Place) -> None:
        output = place.root / "web.json"
        with output.open("wb") as stdout:
            self.server = place.start(place.options.fleet, "web", "--port", 0, "--json", stdout=stdout)
        until(lambda: output.read_text().endswith("}\n") or self.server.poll() is not None, "`fleet web` to start")
        if self.server.poll() is not None:
            raise Failure(f"`fleet web` exited {self.server.returncode}:\n{output.read_text()}")
        announced = json.loads(output.read_text())
        self._address = urlsplit(announced["address"]).netloc
        self._headers = {"Authorization": f"Bearer {announced['token']}", "Content-Type": "application/json"}
        self.get("/api/openapi.json")

    def get(self, path: str) -> str:
        return self._open("GET", path).read().decode()

    def post(self, path: str, **body: object) -> Any:
        return json.load(self._open("POST", path, json.dumps(body)))

    def events(self) -> Generator[dict[str, Any]]:
        """The stream that an open page listens to."""
        with self._open("GET", "/api/events") as stream:
            for line in stream:
                if line.startswith(b"data:"):
                    yield json.loads(line.removeprefix(b"data:"))
        raise Failure("the stream of events ended")

    def _open(self, method: str, path: str, body: str | None = None) -> HTTPResponse:
        connection = HTTPConnection(self._address, timeout=PATIENCE)
        connection.request(method, path, body, self._headers | {"Connection": "close"})
        if (response := connection.getresponse()).status >= 300:
            raise Failure(f"{method} {path} gave {response.status}: {response.read(500)!r}")
        return response
