"""The plugin loaded in real Hermes, and the stand-in archive over TLS in a process of its own."""

import json
import os
import ssl
import time
import uuid
from importlib import import_module
from multiprocessing.managers import BaseManager
from pathlib import Path

import certifi
import trustme

from standin.archive import KEY, Archive
from standin.articles import CUTOFF, capture
from standin.hermes import Home

QUERY = "harbour report"


class RemoteArchive(Archive):
    def __init__(self, certificate):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate)
        super().__init__(tls)
        line = "Invented harbour report {}, line {}: traffic stayed close to its seasonal average.\n"
        texts = ["".join(line.format(n, row) for row in range(80)) for n in range(5)]
        self.articles = [
            capture(f"https://example.com/{n}", "2026-01-10", f"Report {n}", text)
            for n, text in enumerate(texts)
        ]

    def get(self, name):
        return getattr(self, name)

    def set(self, name, value):
        setattr(self, name, value)


class Manager(BaseManager):
    pass


Manager.register("RemoteArchive", RemoteArchive, exposed=("get", "set"))


class Rig:
    def __init__(self, folder, manager):
        authority = trustme.CA()
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        # The usual roots too: loading them is most of what a new client costs.
        (folder / "roots.pem").write_bytes(Path(certifi.where()).read_bytes() + authority.cert_pem.bytes())
        self.archive = manager.RemoteArchive(folder / "server.pem")
        self.url = self.archive.get("url")
        self.home = Home(folder / "home", archive_url=self.url)
        self.home.install()
        (self.home.path / ".env").write_text(f"OPENREWARD_API_KEY={KEY}\n")
        self.home.variables["SSL_CERT_FILE"] = folder / "roots.pem"
        environment = self.home.environment()
        os.environ.clear()
        os.environ.update(environment)
        self._dispatch = import_module("model_tools").handle_function_call
        self.search()

    def plugin(self, module=""):
        return import_module(f"hermes_plugins.backsearch.{module}".rstrip("."))

    def call(self, tool, args, session="bench"):
        """A tool call through Hermes's dispatcher, hooks included."""
        return self._dispatch(tool, args, session_id=session, task_id=session)

    def search(self, query=None, session="bench", **args):
        result = self.call("backsearch", {**self.request(query), **args}, session)
        if not result.startswith('{"success": true'):
            raise RuntimeError(json.loads(result)["error"])
        return result

    def request(self, query=None):
        """Without a query, one that has never been asked."""
        return {"query": query or f"{QUERY} {uuid.uuid4().hex}", "as_of": CUTOFF, "k": 5}

    def post(self, sender):
        response = sender.post(f"{self.url}/search", json=self.request(), headers={"x-api-key": KEY})
        return response.raise_for_status().json()

    def counted(self, counter, work):
        """By how much the archive's counter rose during the work."""
        before = self.archive.get(counter)
        work()
        return self.archive.get(counter) - before


def timings(work, count):
    times = []
    for _ in range(count):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times
