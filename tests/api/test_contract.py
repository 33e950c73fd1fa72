"""openapi.yaml and docs/api.md agree with the server."""

import re
import subprocess

import jsonschema

from api.contract import OPERATIONS, ROOT, SPEC
from harness.daemons import program

MANUAL = (ROOT / "docs/api.md").read_text()


def test_the_route_table_and_the_file_have_the_same_operations():
    table = (ROOT / "api/routes.c").read_text()
    assert sorted(re.findall(r'{"([A-Z]+)",\s+"(/[^"]*)"', table)) == sorted(OPERATIONS)


def test_the_server_takes_exactly_the_documented_methods(cloud):
    for pattern in SPEC["paths"]:
        response = cloud.operator.request("TRACE", re.sub(r"{\w+}", "x", pattern))
        assert response.body["code"] == "method_not_allowed"
        assert set(response.headers["Allow"].split(", ")) == {
            method for method, path in OPERATIONS if path == pattern}


def test_the_schemas_are_valid():
    for schema in SPEC["components"]["schemas"].values():
        jsonschema.Draft202012Validator.check_schema(schema)


def test_the_code_the_file_and_the_manual_have_the_same_error_codes():
    sources = "".join(
        path.read_text() for path in [*ROOT.glob("api/*.c"), *ROOT.glob("common/http_*.c")])
    used = set(re.findall(r'\b([45]\d\d),\s+"([a-z_]+)"', sources))
    assert used == set(re.findall(r"^\| ([45]\d\d) \| `(\w+)` \|", MANUAL, re.MULTILINE))
    listed = SPEC["components"]["schemas"]["Problem"]["properties"]["code"]["enum"]
    assert {code for _, code in used} == set(listed)


def test_the_manual_has_every_option():
    usage = subprocess.check_output([program("berth-api"), "--help"], text=True)
    assert set(re.findall(r"^  (--[a-z-]+)", usage, re.MULTILINE)) == set(
        re.findall(r"^\| `(--[a-z-]+)", MANUAL, re.MULTILINE))
