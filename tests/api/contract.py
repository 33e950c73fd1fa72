"""Holds responses to openapi.yaml, and more strictly than it holds clients: a field or a value that
it does not list is an error here."""

import pathlib
import re

import jsonschema
import yaml

ROOT = pathlib.Path(__file__).resolve().parents[2]
SPEC = yaml.load((ROOT / "openapi.yaml").read_text(), yaml.CSafeLoader)
OPERATIONS = {
    (method.upper(), pattern): operation
    for pattern, item in SPEC["paths"].items()
    for method, operation in item.items() if method != "parameters"
}

FORMATS = jsonschema.FormatChecker(formats=())
FORMATS.checks("date-time")(
    lambda text: text is None or re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", text))


def closed(part):
    if isinstance(part, list):
        return [closed(each) for each in part]
    if not isinstance(part, dict):
        return part
    strict = {"enum" if key == "x-extensible-enum" else key: closed(value)
              for key, value in part.items()}
    is_object = part.get("type") in ("object", ["object", "null"])
    return strict | {"additionalProperties": False} if is_object else strict


CLOSED_COMPONENTS = closed(SPEC["components"])


def find_operation(method, path):
    for (known_method, pattern), operation in OPERATIONS.items():
        if method == known_method and re.fullmatch(re.sub(r"{\w+}", "[^/]+", pattern), path):
            return operation
    return None


def check(method, path, response):
    if response.status >= 400:
        described = SPEC["components"]["responses"]["Problem"]
        assert response.body["status"] == response.status
    else:
        operation = find_operation(method, path.partition("?")[0])
        described = operation["responses"][str(response.status)]
    assert re.fullmatch("req_[0-9a-f]{24}", response.headers["X-Request-Id"])
    assert ("ETag" in response.headers) == ("ETag" in described.get("headers", {}))
    if "content" not in described:
        assert response.body is None
        return
    schema = described["content"][response.headers.get_content_type()].get("schema", {})
    jsonschema.Draft202012Validator(
        {**closed(schema), "components": CLOSED_COMPONENTS}, format_checker=FORMATS
    ).validate(response.body)
