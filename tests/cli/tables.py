"""Reads berthctl's tables."""

import re


def fields(text):
    return dict(re.split(r"  +", line) for line in text.splitlines())


def rows(text):
    titles, *lines = (re.split(r"  +", line) for line in text.splitlines())
    return [dict(zip(titles, line)) for line in lines]
