"""Holds responses to openapi.yaml."""

import pathlib
import re

import jsonschema
import yaml

ROOT = pathlib.Path(__file__).resolve().parents[2]
SPEC = yaml.safe_load((ROOT / "openapi.yaml").read_text())
OPERATIONS = {
    (method.upper(), pattern): operation
    for pattern, item in SPEC["paths"].items()
    for method, operation in item.items() if method != "parameters"
}

FORMATS = jsonschema.FormatChecker(formats=())
FORMATS.checks("date-time")(lambda text: re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", text))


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
    if "content" not in described:
        assert response.body is None
        return
    schema = described["content"][response.headers["Content-Type"]]["schema"]
    jsonschema.Draft202012Validator(
        {**schema, "components": SPEC["components"]}, format_checker=FORMATS
    ).validate(response.body)
