import pytest

from tests.support.programs import open_programs


@pytest.fixture
async def programs(connect, language):
    return await open_programs(connect, language)


@pytest.fixture
async def python(connect):
    return await open_programs(connect, "python")


@pytest.fixture
async def typescript(connect):
    return await open_programs(connect, "typescript")
