"""A shim for tools that look for this file. The settings are in pyproject.toml."""

from setuptools import setup

setup()
