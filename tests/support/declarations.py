"""Loading a declaration from text, on a made-up site."""

from textwrap import dedent

import pytest

from reconciler import agents
from reconciler.core.codec import dumps, loads
from reconciler.core.frozen import replace
from reconciler.core.model import Desired
from reconciler.core.reasons import BadFile
from reconciler.manifest.load import load
from reconciler.manifest.site import Site

FILE = "/conf/fleet.yaml"


def manifest(text, files=None, strict=False, **site):
    """`files` has the text of the other files, by their path from the fleet file."""
    contents = {FILE: dedent(text).lstrip("\n") if isinstance(text, str) else text}
    contents |= {f"/conf/{path}": content for path, content in (files or {}).items()}

    def read(path):
        if path not in contents:
            raise FileNotFoundError(path)
        return contents[path] if isinstance(contents[path], bytes) else contents[path].encode()

    def site_for(name):
        return replace(Site(f"/state/{name}", b"key", "desk", "claude", agents.unsupported), **site)

    loaded = load(FILE, site_for, read=read, strict=strict)
    assert loads(Desired, dumps(loaded.desired).encode()) == loaded.desired, "it would not survive being stored"
    return loaded


def desired(text, files=None, **site):
    return manifest(text, files, **site).desired


def units(text, files=None, **site):
    return {unit.id: unit for unit in desired(text, files, **site).units}


def lead(settings, above="", files=None, **site):
    """The lead of a project `api`, whose settings are on the file's last line."""
    return units(f"{above}\nprojects: {{api: {{repo: /src/api, lead: {settings}}}}}", files, **site)["api/lead"]


def errors(text, files=None, **site):
    with pytest.raises(BadFile) as raised:
        manifest(text, files, **site)
    return raised.value.diagnostics
