"""The files of a checked-out model."""

FORMAT = 1
VOTE_FORMAT = 2  # Its settings list `voters`, each a folder of the first format.
WEIGHTS = "model.safetensors"
VOCABULARY = "vocabulary.json"
SETTINGS = "settings.json"
README = "README.md"
MEMBERS = "members"
TRANSLATOR = "opennmt.pt"
