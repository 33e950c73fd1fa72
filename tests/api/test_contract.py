"""openapi.yaml and docs/api.md agree with the server."""

import re

import jsonschema
import pytest

from api.cloud import VOLUMES
from api.contract import OPERATIONS, ROOT, SPEC, check

MANUAL = (ROOT / "docs/api.md").read_text()


def test_the_route_table_and_the_file_have_the_same_operations():
    table = (ROOT / "api/rest/routes.c").read_text()
    assert sorted(re.findall(r'{"([A-Z]+)",\s+"(/[^"]*)"', table)) == sorted(OPERATIONS)


def test_the_server_takes_exactly_the_documented_methods(cloud):
    for pattern in SPEC["paths"]:
        response = cloud.operator.request("TRACE", re.sub(r"{\w+}", "x", pattern))
        assert response.body["code"] == "method_not_allowed"
        assert set(response.headers["Allow"].split(", ")) == {
            method for method, path in OPERATIONS if path == pattern}


def test_the_route_table_and_the_file_have_the_same_parameters():
    table = (ROOT / "api/rest/routes.c").read_text()
    filters = re.search(r"#define AUDIT_FILTERS (.*)", table)[1]
    for method, pattern, rest in re.findall(r'{"([A-Z]+)",\s+"(/[^"]*)",([^}]*)}', table):
        served = set("".join(re.findall('"(.*)"', rest.replace("AUDIT_FILTERS", filters))).split())
        if "PAGED" in rest:
            served |= {"page_size", "page_token"}
        if re.search("TAGGED|SETS", rest) and method != "POST":
            served.add("If-Match")
        operation = OPERATIONS[method, pattern]
        assert served == {SPEC["components"]["parameters"][each["$ref"].split("/")[-1]]["name"]
                          for each in operation.get("parameters", [])}, (method, pattern)
        assert bool(re.search("BODY|SETS", rest)) == ("requestBody" in operation), pattern


def test_the_server_serves_the_file_to_anyone(cloud):
    served = cloud.operator.with_token(None).get("/openapi.yaml")
    assert served == (ROOT / "openapi.yaml").read_bytes()


def test_the_schemas_are_valid():
    for schema in SPEC["components"]["schemas"].values():
        jsonschema.Draft202012Validator.check_schema(schema)


def keywords_within(part):
    """Follows references."""
    if isinstance(part, dict):
        for key, value in part.items():
            yield key
            if key == "$ref":
                _, _, section, name = value.split("/")
                value = SPEC["components"][section][name]
            yield from keywords_within(value)
    elif isinstance(part, list):
        for each in part:
            yield from keywords_within(each)


def test_responses_leave_room_for_later_releases():
    keywords = set(keywords_within([each["responses"] for each in OPERATIONS.values()]))
    assert "x-extensible-enum" in keywords and not keywords & {"enum", "additionalProperties"}
    schemas = SPEC["components"]["schemas"]
    assert not {"host", "session_id"} & set(schemas["Attachment"]["required"])
    assert "default" not in schemas["AttachmentRequest"]["properties"]["dedicated"]


@pytest.mark.parametrize("surprise", [{"colour": "red"}, {"state": "melting"}])
def test_the_tests_still_notice_what_is_undocumented(cloud, surprise):
    cloud.add_volume()
    response = cloud.admin.request("GET", f"{VOLUMES}/disk")
    with pytest.raises(jsonschema.ValidationError):
        check("GET", f"{VOLUMES}/disk", response._replace(body=response.body | surprise))


def test_the_code_the_file_and_the_manual_have_the_same_error_codes():
    sources = "".join(
        path.read_text() for path in [*ROOT.glob("api/*/*.c"), *ROOT.glob("common/http/*.c")])
    used = set(re.findall(r'\b([45]\d\d),\s+"([a-z_]+)"', sources))
    assert used == set(re.findall(r"^\| ([45]\d\d) \| `(\w+)` \|", MANUAL, re.MULTILINE))
    listed = SPEC["components"]["schemas"]["Problem"]["properties"]["code"]["x-extensible-enum"]
    assert {code for _, code in used} == set(listed)


def test_every_refusal_has_a_status_and_every_status_a_refusal():
    table = ROOT / "api/http/statuses.c"
    sources = "".join(path.read_text() for path in ROOT.glob("api/*/*.c") if path != table)
    codes = re.findall(r'\b(?:refuse|refusal_\w+)\([^,()]+,\s+"(\w+)"', sources)
    # The table that translates a node's refusals.
    codes += re.findall(r'\{"\w+", "(\w+)",[^{}]+\s-E[A-Z]+,', sources)
    assert set(codes) == set(re.findall(r'\d, "(\w+)"', table.read_text()))
