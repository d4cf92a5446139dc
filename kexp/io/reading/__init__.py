"""From a file or a DataFrame to typed columns, with nothing dropped, shifted or retyped in silence.

sources ─► header ─► rows ─► kinds ─► tables      the training table
                        └──► new_rows             later rows, by the same decisions
"""

from kexp.io.reading.names import named_like_id
from kexp.io.reading.new_rows import read_like
from kexp.io.reading.tables import describe, read_table, retype

__all__ = ["describe", "named_like_id", "read_like", "read_table", "retype"]
