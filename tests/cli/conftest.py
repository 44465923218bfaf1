import pytest
from command_line import CommandLine


@pytest.fixture
def cli(tmp_path):
    command_line = CommandLine(tmp_path)
    yield command_line
    command_line.close()
