"""Reading files into logs. Only this stage knows of particular libraries."""
