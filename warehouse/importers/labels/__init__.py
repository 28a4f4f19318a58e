"""The labels that no single file settles."""
