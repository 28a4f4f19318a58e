"""The `replay` command. Modules here import the library inside functions, to keep `--help` quick."""
