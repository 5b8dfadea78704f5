from random import Random

import pytest
from fuzz import TARGETS


@pytest.mark.parametrize("target", TARGETS)
async def test_each_parser_agrees_with_its_oracle(target):
    for seed in range(150):
        await TARGETS[target](Random(seed))
