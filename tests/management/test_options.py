import pytest

from mcp_app.management.commands.mcp import Command

COMMON = ["--settings", "site.live", "--pythonpath", "src", "--traceback", "--no-color", "-v", "2"]


@pytest.mark.parametrize("words", [[*COMMON, "doctor"], ["doctor", *COMMON]])
def test_djangos_own_options_work_on_either_side_of_the_action(words):
    options = Command().create_parser("manage.py", "mcp").parse_args(words)
    assert (options.settings, options.pythonpath, options.verbosity) == ("site.live", "src", 2)
    assert (options.traceback, options.no_color, options.force_color) == (True, True, False)
