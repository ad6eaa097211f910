"""A throwaway home for real Hermes, which keeps it from downloading anything."""

import compileall
import importlib.util
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from . import ROOT
from .archive import KEY

CHECKOUT = os.environ.get("HERMES_AGENT_REPO") and os.path.abspath(os.environ["HERMES_AGENT_REPO"])
HERMES = Path(os.environ.get("HERMES_VENV") or sys.prefix, "bin", "hermes")
if CHECKOUT:  # it has no command of its own, so use_checkout writes one
    _launcher = tempfile.TemporaryDirectory()
    HERMES = Path(_launcher.name, "bin", "hermes")
NO_DOWNLOADS = {
    "HERMES_DISABLE_LAZY_INSTALLS": "1",
    "TIRITH_ENABLED": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
}
CLOSED_PORT = "http://127.0.0.1:9"
LOOPBACK_ONLY = {"HTTPS_PROXY": CLOSED_PORT, "HTTP_PROXY": CLOSED_PORT, "NO_PROXY": "127.0.0.1,localhost"}


def use_checkout():
    """Test against the checkout that HERMES_AGENT_REPO names, if any. Return why not, if it cannot run."""
    if not CHECKOUT:
        return None
    if not Path(CHECKOUT, "hermes_cli/main.py").is_file():
        raise SystemExit(f"HERMES_AGENT_REPO names {CHECKOUT}, which is no checkout of Hermes.")
    with tempfile.TemporaryDirectory() as folder:
        probe = Home(folder).python("-c", "import run_agent")
    if probe.returncode:
        return f"the Hermes in HERMES_AGENT_REPO cannot run in this Python: {probe.stderr.splitlines()[-1]}"
    sys.path.insert(0, CHECKOUT)
    HERMES.parent.mkdir()
    HERMES.write_text(
        f"#!{sys.executable}\nimport sys\nsys.path.insert(0, {CHECKOUT!r})\n"
        "from hermes_cli.main import main\nsys.exit(main())\n"
    )
    HERMES.chmod(0o700)
    return None


def is_users_own(variable):
    """Whether a variable from the user's shell would change what a test run does."""
    ours = variable.startswith(("HERMES_", "BACKSEARCH_", "OPENREWARD_", "AWS_"))
    ours &= variable != "HERMES_SKIP_SSL_GUARD"
    return ours or variable.upper().endswith(("_PROXY", "_API_KEY", "_CA_BUNDLE"))


def copy_plugin(target):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "build", "dist", "*.egg-info", "venv")
    return Path(shutil.copytree(ROOT, target, ignore=ignored))


@cache
def _compiled():
    """A folder with a copy of the plugin and its bytecode, so that no child process has to compile it."""
    folder = tempfile.TemporaryDirectory()
    compileall.compile_dir(copy_plugin(Path(folder.name, "plugin")), quiet=1, rx=re.compile("/tests/"))
    return folder


def git(folder, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *map(str, args)], cwd=folder, check=True, capture_output=True)


def plugin_repository(target):
    """A git repository of the working tree, uncommitted changes included; returns its URL."""
    copy_plugin(target)
    for command in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        git(target, *command)
    return target.as_uri()


class Home:
    def __init__(self, path, model_url=CLOSED_PORT, archive_url=None):
        self.path = Path(path)
        # Hermes starts here: in the repository, our tools.py would hide its `tools` package.
        self.workdir = self.path / "work"
        self.workdir.mkdir(parents=True)
        self.variables = {"HERMES_HOME": str(path), **NO_DOWNLOADS, **LOOPBACK_ONLY}
        if archive_url:
            self.variables |= {"OPENREWARD_SEARCH_URL": archive_url, "OPENREWARD_API_KEY": KEY}
        model = {
            "provider": "custom",
            "default": "scripted",
            "base_url": f"{model_url}/v1",
            "api_key": "none",
        }
        self._config = {"model": {**model, "context_length": 200_000}, "model_catalog": {"enabled": False}}
        self.configure(agent={"environment_probe": False})  # it starts several Pythons

    def configure(self, **sections):
        self._config |= sections
        file = self.path / "config.yaml"
        before = file.stat().st_mtime_ns if file.exists() else 0
        file.write_text(json.dumps(self._config))  # JSON is YAML
        # Hermes rereads the file only if its time or size has changed.
        os.utime(file, ns=(before + 10**9,) * 2)

    def configure_plugins(self, **options):
        self.configure(plugins=self._config.get("plugins", {}) | options)

    def enable(self, **settings):
        self.configure_plugins(enabled=["backsearch"], entries={"backsearch": {"settings": settings}})

    def latest_session(self):
        with closing(sqlite3.connect(self.path / "state.db")) as db:
            return db.execute("SELECT id FROM sessions ORDER BY started_at DESC").fetchone()[0]

    def install(self, **settings):
        shutil.copytree(Path(_compiled().name, "plugin"), self.path / "plugins" / "backsearch")
        self.enable(**settings)

    def installer_works(self):
        """The installer of Hermes 0.22.2 downloads a package manager, which nothing here may do."""
        return not importlib.util.find_spec("pm")

    def environment(self, **variables):
        """For a child process. A variable given as None is unset."""
        inherited = {name: value for name, value in os.environ.items() if not is_users_own(name)}
        merged = {
            **inherited,
            "PYTHONPATH": None,
            "DEFER_PYDANTIC_BUILD": None,
            **self.variables,
            **variables,
        }
        folders = [merged["PYTHONPATH"], CHECKOUT, os.environ.get("TEST_STARTUP")]
        merged["PYTHONPATH"] = os.pathsep.join(str(folder) for folder in folders if folder) or None
        return {name: str(value) for name, value in merged.items() if value is not None}

    def python(self, *args, **variables):
        return self.run([sys.executable, *args], **variables)

    def hermes(self, *args, **variables):
        return self.run([HERMES, *args], **variables)

    def start(self, *args, quiet=False, **variables):
        """`hermes`, left running."""
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.DEVNULL if quiet else subprocess.PIPE,
            "stderr": subprocess.DEVNULL,
        }
        environment = self.environment(**variables)
        return subprocess.Popen([HERMES, *args], cwd=self.workdir, env=environment, text=True, **streams)

    def run(self, command, timeout=300, **variables):
        return subprocess.run(
            command,
            cwd=self.workdir,
            env=self.environment(**variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )
