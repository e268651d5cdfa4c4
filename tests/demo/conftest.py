import pytest

from tests.demo.users import Terminal, read_welcome


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    terminal = Terminal.in_demo(tmp_path_factory.mktemp("demo"))
    terminal.welcome = read_welcome(terminal.manage("demo", "--port", terminal.port))
    with terminal.serving():
        yield terminal
