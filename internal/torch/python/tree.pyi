# What the torch export generates from a model.

LAYOUT: str
THREADS: int

def select(*columns: int) -> str | None: ...
