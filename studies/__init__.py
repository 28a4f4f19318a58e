"""One folder a study: its page, the scripts that ran it, and the choices that they were given."""
