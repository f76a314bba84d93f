"""A table that lists users or items, with or without a header."""

from recsys.data.catalog import Catalog
from recsys.readers import column_roles
from recsys.readers.ids import read_ids
from recsys.readers.options import ReaderOptions
from recsys.readers.side_tables import Role, iter_id_candidates, open_side_table
from recsys.readers.tables import TableSource


def read_id_list(source: TableSource, role: Role, known: Catalog, options: ReaderOptions, argument: str) -> list[str]:
    """Return the distinct ids of the column that is named for `role`, or else of the first."""
    table = open_side_table(source, role, options, argument, ())
    named_indices = list(iter_id_candidates(table, role, [column_roles.get_option(options, role)]))
    index = named_indices[0] if named_indices else 0
    ids = read_ids(table.get_column(index), known).decode().tolist()
    # A file of ids alone has no sign of a header, so its first line may be one of them.
    is_data = table.has_header and not named_indices and known.get_indices([table.names[index]])[0] >= 0
    return list(dict.fromkeys(filter(None, [table.names[index]] * bool(is_data) + ids)))
