"""asv's own settings."""

import json
import tomllib

from tests.benchmarks.running import ROOT


def test_asv_installs_the_torch_that_is_tested():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    (version,) = json.loads((ROOT / "asv.conf.json").read_text("utf-8"))["matrix"]["req"]["torch"]
    assert f"torch=={version}" in extras["test"]
