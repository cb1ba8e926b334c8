"""docs/openapi.json is what is served, and has exactly the routes of the route table."""

import json
import re

from support.basics import ROOT
from support.client import Client

DOCUMENT = ROOT / "docs/openapi.json"
ROLES = {"tenant": "TENANT", "worker": "WORKER", "operator": "OPERATOR", "metrics": "MONITOR"}
MEDIA_TYPES = {"BODY_NONE": [], "BODY_RAW": ["application/octet-stream"]}


def routes_of_table():
    source = (ROOT / "control-plane/api/routes.c").read_text()
    prefixes = dict(re.findall(r'#define (\w+) "(.*)"', source))
    table = re.search(r"routes\[\] = {\n(.*?)\n};", source, re.DOTALL)[1]
    for row in filter(None, table.splitlines()):
        method, path, roles, body, _ = (field.strip(' {"') for field in row.split(",", 4))
        path = "".join(prefixes.get(part, part.strip('"')) for part in path.split())
        roles = set(re.findall(r"ROLE_(\w+)", roles)) - {"ANYONE"}
        yield (method, path), (roles, MEDIA_TYPES.get(body, ["application/json"]))


def routes_of_document():
    for path, operations in json.loads(DOCUMENT.read_text())["paths"].items():
        for method, operation in operations.items():
            roles = {ROLES[name] for choice in operation["security"] for name in choice}
            media_types = list(operation.get("requestBody", {}).get("content", []))
            yield (method.upper(), path), (roles, media_types)


def test_the_document_and_the_table_agree_on_routes_callers_and_bodies():
    assert dict(routes_of_document()) == dict(routes_of_table())


def test_anyone_gets_the_document_of_the_repository(api):
    reply = Client(api, None).get("/openapi.json")
    assert (reply.status, reply.body) == (200, DOCUMENT.read_bytes())
