"""Makes the random inputs that several fuzz targets share."""


def soup(random, pieces, most=8):
    return "".join(random.choice(pieces) for _ in range(random.randint(0, most)))


def value(random, leaves, keys="ab0", depth=3):
    kind, size = random.randrange(4) if depth else 0, random.randrange(4)
    if kind == 2:
        return [value(random, leaves, keys, depth - 1) for _ in range(size)]
    if kind == 3:
        return {random.choice(keys): value(random, leaves, keys, depth - 1) for _ in range(size)}
    return random.choice(leaves)


def damaged(random, data, pieces):
    """With up to three of the pieces put in, each beside a byte or in its place."""
    data = bytearray(data)
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(data) or 1)
        data[at : at + random.randrange(2)] = random.choice(pieces)
    return bytes(data)
