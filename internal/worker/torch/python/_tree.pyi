# What the torch export generates from a model.

from convtune._shape import Shape

LAYOUT: str
THREADS: int

def select(s: Shape) -> str | None: ...
