"""How a compiled kernel is called. It is apart from the printer, which a run on cached code never loads.

The function is `kernel(numbers, scratch, next_block, blocks, batch, *arrays)`. Each worker that calls it takes
`batch` blocks at a time from the shared counter `next_block`, until there are none left.
"""

ENTRY = "kernel"
